"""A client of streamed chats that works with any gateway."""

import asyncio
import json
import time
from dataclasses import dataclass
from typing import Any

from bench.load import CHAT, chat, request_head
from bench.servers import Server

MOST_SECONDS = 120


@dataclass
class Answer:
    refusal: str = ""  # The whole response, if its status was not 200.
    is_broken: bool = False  # It began, and then brought an error or no text.
    events: int = 0  # Those that had text.
    first_token: float = 0  # By time.monotonic.

    @property
    def is_served(self) -> bool:
        return not self.refusal and not self.is_broken


def key_of(tenant: str) -> str:
    return f"sk-tokenweir-benchmark-{tenant}"


async def read_answer(reader: asyncio.StreamReader, cut_after: int | None) -> Answer:
    status = await reader.readline()
    if not status.startswith(b"HTTP/1.1 200"):
        return Answer(refusal=(status + await reader.read()).decode() or "The connection was closed.")
    answer = Answer()
    async for line in reader:
        if not line.startswith(b"data: {"):
            continue
        event = json.loads(line[6:])
        answer.is_broken |= "error" in event
        if any(choice["delta"].get("content") for choice in event.get("choices", [])):
            answer.first_token = answer.first_token or time.monotonic()
            answer.events += 1
            if answer.events == cut_after:
                break
    answer.is_broken |= not answer.events
    return answer


async def stream(server: Server, tenant: str, fields: dict[str, Any], cut_after: int | None = None) -> Answer:
    """Reads one answer to its end, or hangs up after `cut_after` events."""
    body = chat({"stream": True, **fields}).encode()
    async with asyncio.timeout(MOST_SECONDS):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        try:
            writer.write(request_head(server.prefix + CHAT, key_of(tenant), len(body), "close") + body)
            return await read_answer(reader, cut_after)
        finally:
            writer.close()


def at_once(
    count: int, server: Server, tenant: str, fields: dict[str, Any], cut_after: int | None = None
) -> list[Answer]:
    async def gather() -> list[Answer]:
        return await asyncio.gather(*(stream(server, tenant, fields, cut_after) for _ in range(count)))

    return asyncio.run(gather())
