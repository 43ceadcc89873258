"""A quiet tenant's time to first token while others flood an engine with eight independent slots."""

import asyncio
import json
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from bench.report import Row, percentile
from bench.servers import Server, fake_engine, gateway

SLOTS = 8
QUIET_REQUESTS = 100
QUIET_INTERVAL = 0.15
# Always this many flooding requests are open, which the engine clears in about five seconds.
FLOOD_CONNECTIONS = 80
ENGINE_FLAGS = ["--slots", str(SLOTS), "--tokens-per-second", "200", "--prefill-us-per-token", "100"]


@dataclass
class Outcome:
    first_tokens: list[float] = field(default_factory=list)
    served: int = 0
    refused: int = 0
    busy: float = 0

    @property
    def p99_ms(self) -> float:
        return percentile(self.first_tokens, 99) * 1000


def key_of(tenant: str) -> str:
    return f"tw-benchmark-key-of-{tenant}"


async def stream(port: int, tenant: str, output_tokens: int) -> float | None:
    """Reads one answer to its end. Returns when its first token came, or None if it was refused."""
    messages = [{"role": "user", "content": " word" * 200}]
    body = json.dumps({"model": "m", "messages": messages, "stream": True, "max_tokens": output_tokens})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {key_of(tenant)}\r\n"
            f"Connection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        if b" 200 " not in await reader.readline():
            return None
        while True:
            line = await reader.readuntil(b"\n")
            if line.startswith(b"data: ") and json.loads(line[6:])["choices"][0]["delta"].get("content"):
                break
        first_token = time.monotonic()
        await reader.read()
        return first_token
    finally:
        writer.close()


async def flood(port: int, tenant: str, outcome: Outcome) -> None:
    while True:
        if await stream(port, tenant, 100) is None:
            outcome.refused += 1
            await asyncio.sleep(0.1)
        else:
            outcome.served += 1


async def measure(front: Server, engine: Server, flooders: int, quiet_requests: int) -> Outcome:
    outcome = Outcome()
    floods = [
        asyncio.create_task(flood(front.port, f"flooder{index % flooders}", outcome))
        for index in range(FLOOD_CONNECTIONS if flooders else 0)
    ]
    await asyncio.sleep(2)
    start, busy_before = time.monotonic(), engine.get("/fake/record")["busy_slot_seconds"]
    for index in range(quiet_requests):
        await asyncio.sleep(start + index * QUIET_INTERVAL - time.monotonic())
        # From when it was due, so that a request held up by the one before it still counts as slow.
        due = start + index * QUIET_INTERVAL
        if (first_token := await stream(front.port, "quiet", 5)) is None:
            raise RuntimeError("the quiet tenant was refused")
        outcome.first_tokens.append(first_token - due)
    busy = engine.get("/fake/record")["busy_slot_seconds"] - busy_before
    outcome.busy = busy / (SLOTS * (time.monotonic() - start))
    for task in floods:
        if task.done():
            task.result()
        task.cancel()
    await asyncio.gather(*floods, return_exceptions=True)
    return outcome


def run() -> list[Row]:
    with (
        tempfile.TemporaryDirectory(prefix="tokenweir-bench-") as name,
        fake_engine(Path(name), *ENGINE_FLAGS) as engine,
    ):
        tenants = ["quiet", *(f"flooder{index}" for index in range(10))]
        config = {
            "upstreams": {
                "fake": {"url": f"http://127.0.0.1:{engine.port}/v1", "capacity": {"concurrency": SLOTS}}
            },
            "models": {"m": {"upstream": "fake", "tokenizer": "o200k_base"}},
            "tenants": {
                tenant: {"keys": [{"name": "bench", "secret": key_of(tenant)}]} for tenant in tenants
            },
        }
        with gateway(Path(name), config) as front:
            alone, *flooded = (
                asyncio.run(measure(front, engine, count, QUIET_REQUESTS)) for count in (0, 1, 10)
            )
        unprotected = asyncio.run(measure(engine, engine, 1, 1))

    rows = [
        Row("quiet tenant's p99 first token, alone", f"{alone.p99_ms:.1f} ms", "", None),
        Row("one quiet request in a flood, with no gateway", f"{unprotected.p99_ms:.0f} ms", "", None),
    ]
    for label, outcome in zip(["1 flooder", "10 flooders"], flooded, strict=True):
        ratio = outcome.p99_ms / alone.p99_ms
        served = f"{outcome.served} served, {outcome.refused} refused"
        rows += [
            Row(
                f"{label}: quiet p99 first token",
                f"{ratio:.2f}x ({outcome.p99_ms:.1f} ms)",
                "<= 1.5x",
                ratio <= 1.5,
            ),
            Row(f"{label}: engine busy", f"{outcome.busy:.1%}", ">= 85%", outcome.busy >= 0.85),
            Row(
                f"{label}: flooders' requests", served, "none refused", outcome.refused == 0 < outcome.served
            ),
        ]
    return rows
