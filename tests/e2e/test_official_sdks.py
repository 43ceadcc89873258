"""OpenAI's and Anthropic's SDKs, in Python and TypeScript, on each format."""

import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from tests.e2e.harness import HI, Engine, Gateway, Rig, micro_usd, policy, price_of, saying, secret_of, words
from tests.e2e.harness.formats import FORMATS, Format
from tests.e2e.harness.sdks import Outcome, PythonSdks, TypeScriptSdks

pytestmark = pytest.mark.parametrize("api", FORMATS, ids=lambda api: api.name)

SENTENCE = " This is a fake answer and no model wrote it."
Ask = Callable[..., Outcome]


@pytest.fixture(scope="module", params=[PythonSdks, TypeScriptSdks], ids=["python", "typescript"])
def sdks(request: pytest.FixtureRequest) -> Iterator[PythonSdks | TypeScriptSdks]:
    sdks = request.param()
    yield sdks
    sdks.close()


@pytest.fixture
def ask(sdks: PythonSdks | TypeScriptSdks, api: Format, monkeypatch: pytest.MonkeyPatch) -> Ask:
    """`extra` has the fields that the SDK doesn't know."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_")):
            monkeypatch.delenv(name)

    def ask(gateway: Gateway, stream: bool, key: str = "acme", **fields: Any) -> Outcome:
        return sdks.ask(gateway.url, secret_of(key), api.name, stream, api.body(**fields))

    return ask


def text_of(api: Format, final: dict[str, Any]) -> str:
    if api.name == "chat":
        return final["choices"][0]["message"]["content"]
    return (final if api.name == "messages" else final["output"][-1])["content"][-1]["text"]


def call_of(api: Format, final: dict[str, Any]) -> tuple[str, str, object]:
    if api.name == "messages":
        block = final["content"][-1]
        return block["id"], block["name"], block["input"]
    if api.name == "responses":
        item = final["output"][-1]
        return item["call_id"], item["name"], json.loads(item["arguments"])
    (call,) = final["choices"][0]["message"]["tool_calls"]
    return call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])


def was_cut(api: Format, final: dict[str, Any]) -> bool:
    if api.name == "chat":
        return final["choices"][0]["finish_reason"] == "length"
    if api.name == "responses":
        return final["incomplete_details"] == {"reason": "max_output_tokens"}
    return final["stop_reason"] == "max_tokens"


def test_a_turn_with_a_tool_call_is_charged_what_the_engine_generated(
    rig: Rig, engine: Engine, ask: Ask, api: Format
):
    engine.control(output_tokens=11, reasoning_tokens=5, call_tool=0)
    gateway = rig.gateway(engine)
    fields: dict[str, Any] = {"tools": [api.tool("note")]}
    if api.name == "messages":
        fields["thinking"] = {"type": "adaptive"}

    for stream in (False, True):
        call_id, name, arguments = call_of(api, ask(gateway, stream, **fields)["final"])
        assert (name, arguments) == ("note", {"text": SENTENCE})
        outcome = ask(gateway, stream, history=HI + api.tool_turn(call_id, name, arguments, "kept"), **fields)
        assert text_of(api, outcome["final"]) == SENTENCE
        assert not stream or outcome["streamed"] == SENTENCE
        assert not was_cut(api, outcome["final"])

    usage, truth = gateway.usage_at_rest(requests=4), engine.record()
    assert (usage["input_tokens"], usage["output_tokens"]) == (truth["input_tokens"], 4 * 16)
    assert micro_usd(usage["cost_usd"]) == price_of(truth)
    assert usage["estimated"] == 0


@pytest.mark.parametrize("within", ["text", "tool_call"])
def test_a_stream_cut_at_a_limit_ends_like_one_that_reached_its_cap(
    rig: Rig, engine: Engine, ask: Ask, api: Format, within: str
):
    engine.control(output_tokens=1000, stall_after=200, call_tool=0 if within == "tool_call" else -1)
    gateway = rig.gateway(engine, acme={"output_tranche": 16, "limits": {"output_tokens": "64/day"}})
    outcome = ask(gateway, True, cap=1000, tools=[api.tool("note")])
    assert was_cut(api, outcome["final"])
    assert within == "tool_call" or outcome["streamed"].startswith(SENTENCE)
    assert 16 <= gateway.record()["output_tokens"] < 200
    engine.wait_for(cancelled=1)


def test_a_stream_that_breaks_raises(rig: Rig, engine: Engine, ask: Ask):
    gateway = rig.gateway(engine)
    error = ask(gateway, True, extra={"fake": {"drop_after": 3}})["error"]
    assert error["code"] == "upstream_error"
    assert (gateway.record()["output_tokens"], engine.record()["received"]) == (3, 1)


def test_each_refusal_raises_its_exception(rig: Rig, engine: Engine, ask: Ask, api: Format):
    tenants = {
        "short": {"max_input_tokens": 100},
        "tiny": {"limits": {"tokens": "100/min"}},
        "narrow": {"models": ["crowded"]},
        "strict": {"other_hosted_tools": "refuse"},
        "busy": {"limits": {"concurrency": 1}},
        "spent": {"limits": {"spend": "$0.01/total"}},
    }
    models = {"crowded": {"limits": {"concurrency": 1}}, "slow": {"upstream": "hasty"}}
    config = policy(engine.url, tenants=tenants, models=models, edge={"max_body": "8KiB"})
    config["upstreams"]["hasty"] = config["upstreams"]["up"] | {"timeouts": {"total": "50ms"}}
    gateway = rig.serve(config)
    gateway.stall("busy", model="crowded")
    gateway.chat("spent", max_tokens=1000, fake={"output_tokens": 1000}).ok()

    search = {
        "chat": {"web_search_options": {}},
        "responses": {"tools": [{"type": "web_search"}]},
        "messages": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
    }[api.name]
    refusals = [
        (400, "invalid_request", {"cap": -1}),
        (400, "context_length_exceeded", {"key": "short", "history": saying(words(200))}),
        (400, "request_exceeds_limit", {"key": "tiny", "cap": 500}),
        (400, "unbounded_request", {"extra": {"ignore_eos": True}}),
        (401, "invalid_api_key", {"key": "nobody"}),
        (403, "model_not_allowed", {"key": "narrow"}),
        (403, "tool_not_allowed", {"key": "strict"} | search),
        (404, "model_not_found", {"model": "nothing"}),
        (413, "request_too_large", {"history": saying(words(2000))}),
        (429, "rate_limit_exceeded", {"key": "busy"}),
        (429, "insufficient_quota", {"key": "spent", "cap": 1000}),
        (503, "server_is_overloaded", {"model": "crowded"}),
        (502, "upstream_error", {"extra": {"fake": {"delay_ms": 1, "drop_after": 0}}}),
        (504, "upstream_timeout", {"model": "slow", "extra": {"fake": {"stall_after": 0}}}),
    ]
    exceptions = {
        400: "BadRequestError",
        401: "AuthenticationError",
        403: "PermissionDeniedError",
        404: "NotFoundError",
        429: "RateLimitError",
    }
    for status, code, fields in refusals:
        if status == 502:
            assert engine.record()["received"] == 2, "a refused request reached the engine"
        error = ask(gateway, False, **fields)["error"]
        assert (error["status"], error["code"]) == (status, code)
        # The SDKs share no name for 413, and some have their own for 503 and 504.
        if status in exceptions or status == 502:
            assert error["name"] == exceptions.get(status, "InternalServerError")
