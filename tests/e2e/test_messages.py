"""Anthropic's Messages format, on the wire."""

from datetime import datetime

import pytest

from tests.e2e.harness import UPSTREAM_KEY, Engine, Exchange, Gateway, Rig, chat, micro_usd, secret_of
from tests.e2e.harness.formats import COUNT_TOKENS, MESSAGES, message, message_answer, named_event
from tests.e2e.harness.mock import Mock

PRICE = {"input": 2, "output": 8, "cached_input": 0.2, "cache_write": 2.5, "cache_write_1h": 4}


def before_anthropic(rig: Rig, mock: Mock, upstream: dict | None = None, **settings) -> Gateway:
    own = {"kind": "anthropic", "url": mock.url.removesuffix("/v1")}
    return rig.gateway(mock, upstream=own | (upstream or {}), model={"price": PRICE}, **settings)


def answering(rig: Rig, **usage: object) -> Mock:
    return rig.mock(lambda exchange: exchange.respond(message_answer(**usage)))


def opening(**usage: int) -> list[bytes]:
    return [
        named_event("message_start", message=message_answer(**usage) | {"content": [], "stop_reason": None}),
        named_event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        named_event("content_block_delta", index=0, delta={"type": "text_delta", "text": " one two"}),
    ]


def test_a_cancelled_stream_frees_its_slot(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"concurrency": 1}, "queue": {"wait": "10s"}})
    for _ in range(50):
        call = gateway.send(gateway.request(MESSAGES, message(stream=True, fake={"stall_after": 1})))
        assert call.event().startswith(b"event: message_start")
        call.close()
        gateway.post(MESSAGES, message()).ok()
    gateway.usage_at_rest(requests=100)
    engine.wait_for(cancelled=50, completed=50, running=0)


@pytest.mark.parametrize("repeated", [{}, {"input_tokens": 900}, {"input_tokens": None}])
def test_the_latest_value_of_each_usage_field_stands(rig: Rig, repeated):
    events = [
        *opening(input_tokens=900, output_tokens=2),
        named_event("ping"),
        named_event("content_block_stop", index=0),
        named_event(
            "message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 40} | repeated
        ),
        named_event("message_stop"),
    ]
    gateway = before_anthropic(rig, rig.mock(lambda exchange: exchange.stream(*events)))
    assert gateway.post(MESSAGES, message(stream=True)).ok().body == b"".join(events)
    record = gateway.record()
    assert (record["input_tokens"], record["output_tokens"], record["basis"]) == (900, 40, "reported")


def test_an_error_inside_a_stream_is_relayed_and_not_retried(rig: Rig):
    events = [
        *opening(input_tokens=30, output_tokens=1),
        named_event("error", error={"type": "overloaded_error", "message": "busy"}),
    ]
    mock = rig.mock(lambda exchange: exchange.stream(*events))
    gateway = before_anthropic(rig, mock)
    assert gateway.post(MESSAGES, message(stream=True)).ok().body == b"".join(events)
    record = gateway.record()
    assert (record["outcome"], record["input_tokens"], record["output_tokens"]) == ("upstream_error", 30, 2)
    assert len(mock.exchanges) == 1


def test_cache_reads_and_writes_are_input_at_their_own_prices(rig: Rig):
    usage = {"cache_creation_input_tokens": 1000, "cache_read_input_tokens": 2000}
    gateway = before_anthropic(rig, answering(rig, input_tokens=10, output_tokens=50, **usage))
    gateway.post(MESSAGES, message()).ok()
    record = gateway.record()
    assert (record["input_tokens"], micro_usd(record["cost_usd"])) == (3010, 3320)


@pytest.mark.parametrize("stream", [False, True])
def test_a_write_to_the_hour_long_cache_is_held_and_charged_at_its_price(rig: Rig, engine: Engine, stream):
    gateway = rig.gateway(engine, upstream={"kind": "anthropic"}, model={"price": PRICE})
    system = [{"type": "text", "text": " word" * 5000, "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    script = {"cache_write_tokens": 100, "cache_write_1h_tokens": 4900}
    gateway.post(MESSAGES, message(system=system, stream=stream, fake=script)).ok()
    record, plain = gateway.record(), engine.record()["input_tokens"] - 5000
    assert micro_usd(record["cost_usd"]) == 2 * plain + 250 + 4 * 4900 + 8 * 20
    assert float(record["held_usd"]) >= float(record["cost_usd"])


def test_a_thinking_budget_is_lowered_with_the_cap_or_refused(rig: Rig):
    mock = answering(rig)
    gateway = before_anthropic(
        rig, mock, acme={"max_output_tokens": 4096}, tenants={"small": {"max_output_tokens": 1000}}
    )
    body = message(max_tokens=32000, thinking={"type": "enabled", "budget_tokens": 16000})
    assert gateway.post(MESSAGES, body).ok().headers["x-tokenweir-max-output"] == "4096"
    refused = gateway.post(MESSAGES, body, "small")
    assert refused.refusal == (400, "request_exceeds_limit")
    assert "1000" in refused.error["message"].replace(",", "")

    (sent,) = (exchange.json for exchange in mock.exchanges)
    assert 1024 <= sent["thinking"]["budget_tokens"] < sent["max_tokens"] == 4096


def test_versions_and_betas_are_passed_on_but_not_who_pays(rig: Rig):
    mock = answering(rig)
    gateway = before_anthropic(rig, mock, {"headers": {"anthropic-beta": "feature-c"}})
    own = {"anthropic-beta": "feature-a,feature-b", "anthropic-workspace-id": "theirs"}
    old = {"anthropic-version": "2023-06-01", "Authorization": None, "x-api-key": secret_of("acme")}
    for style in (old, {"anthropic-version": "2026-10-21"}):
        gateway.post(MESSAGES, message(context_management={"edits": []}), headers=own | style).ok()
        sent = mock.exchanges[-1]
        assert sent.path == MESSAGES
        assert sent.headers["anthropic-version"] == style["anthropic-version"]
        assert sent.headers["anthropic-beta"].split(",") == ["feature-a", "feature-b", "feature-c"]
        assert "anthropic-workspace-id" not in sent.headers
        assert secret_of("acme") not in str(sent.headers)
        assert sent.json["context_management"] == {"edits": []}
    assert mock.exchanges[0].headers["x-api-key"] == UPSTREAM_KEY
    assert mock.exchanges[1].headers["authorization"] == f"Bearer {UPSTREAM_KEY}"


def test_an_upstreams_error_comes_back_unchanged(rig: Rig):
    body = b'{"type": "error", "error": {"type": "invalid_request_error", "message": "no such beta"}}'
    gateway = before_anthropic(rig, rig.mock(lambda exchange: exchange.respond(body, 400)))
    reply = gateway.post(MESSAGES, message())
    assert (reply.status, reply.body) == (400, body)


def test_answers_carry_the_callers_limits_in_anthropics_headers(rig: Rig):
    def script(exchange: Exchange) -> None:
        theirs = {"anthropic-ratelimit-requests-limit": 4000, "anthropic-organization-id": "ours"}
        exchange.respond(message_answer(), headers=theirs)

    limits = {"requests": "1/min", "tokens": "9000/min"}
    gateway = before_anthropic(rig, rig.mock(script), acme={"limits": limits})
    headers = gateway.post(MESSAGES, message()).ok().headers
    assert headers["request-id"] == gateway.record()["request_id"]
    assert headers.get_all("anthropic-ratelimit-requests-limit") == ["1"]
    assert headers["anthropic-ratelimit-requests-remaining"] == "0"
    assert headers["anthropic-ratelimit-tokens-limit"] == "9000"
    assert datetime.fromisoformat(headers["anthropic-ratelimit-requests-reset"]).tzinfo
    assert "anthropic-organization-id" not in headers

    refused = gateway.post(MESSAGES, message())
    assert (refused.status, refused.json["type"], refused.error["type"]) == (429, "error", "rate_limit_error")
    assert 0 < int(refused.headers["retry-after"]) <= 60


def test_a_count_is_what_the_message_then_reports(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, upstream={"kind": "anthropic"})
    counted = gateway.post(COUNT_TOKENS, chat(system="Be brief.")).ok().json["input_tokens"]
    assert (
        gateway.post(MESSAGES, message(system="Be brief.")).ok().json["usage"]["input_tokens"] == counted > 8
    )
    assert engine.record()["received"] == 1


def test_counting_tokens_costs_a_request_and_nothing_else(rig: Rig):
    mock = rig.mock(lambda exchange: exchange.respond({"input_tokens": 9}))
    gateway = before_anthropic(rig, mock, acme={"limits": {"requests": "1/hour", "tokens": "1/hour"}})
    path = f"{COUNT_TOKENS}?beta=true"
    assert gateway.post(path, chat()).ok().json == {"input_tokens": 9}
    record = gateway.record()
    assert (record["input_tokens"], float(record["held_usd"]), float(record["cost_usd"])) == (0, 0, 0)
    assert gateway.post(path, chat(), "nobody").error["type"] == "authentication_error"
    assert gateway.post(path, chat()).status == 429
    assert [(exchange.path, exchange.json) for exchange in mock.exchanges] == [(path, chat())]
