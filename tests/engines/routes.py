"""The same conversation in each format, and the usage that each reports."""

from dataclasses import dataclass
from typing import Any

from tests.e2e.harness import CHAT, COMPLETIONS, Call, Gateway, Reply, saying

from .llama import patiently

MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
ROUTES = [CHAT, COMPLETIONS, MESSAGES, RESPONSES]
CONVERSATIONS = [CHAT, MESSAGES, RESPONSES]
STORY = "Tell me a long story about a lighthouse."
# The least that the Responses API takes.
CAP = 16
Json = dict[str, Any]


def body_for(route: str, said: str | list[Json] = STORY, cap: int = CAP) -> Json:
    if route == COMPLETIONS:
        return {"model": "m", "prompt": said, "max_tokens": cap}
    messages = saying(said) if isinstance(said, str) else said
    if route == RESPONSES:
        return {"model": "m", "input": messages, "max_output_tokens": cap}
    return {"model": "m", "messages": messages, "max_tokens": cap}


def begin(gateway: Gateway, route: str, body: Json) -> Call:
    return gateway.send(gateway.request(route, body))


@dataclass
class Served:
    reply: Reply
    record: Json


def serve(gateway: Gateway, route: str, body: Json) -> Served:
    """Sends one request, when no other is running, and finds its line of the access log."""
    before = len(gateway.process.stdout)
    reply = patiently(begin(gateway, route, body))
    return Served(reply, gateway.access_log(before + 1)[before])


def reported(reply: Reply) -> tuple[int, int, int]:
    """The input, its cached part and the output, as the engine told the client."""
    usage: Json = {}
    for part in reply.events or [reply.json]:
        usage |= (part.get("response") or part.get("message") or part).get("usage") or {}
    if "cache_read_input_tokens" in usage:
        cached = usage["cache_read_input_tokens"]
        return usage["input_tokens"] + cached, cached, usage["output_tokens"]
    if "input_tokens" in usage:
        return usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"], usage["output_tokens"]
    return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"], usage["completion_tokens"]
