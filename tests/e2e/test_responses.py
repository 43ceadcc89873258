"""OpenAI's Responses format: whose a stored response is, and what one that outlives its connection costs."""

import pytest

from tests.e2e.harness import Engine, Gateway, Reply, Rig, http_request, micro_usd, price_of, secret_of, words
from tests.e2e.harness.formats import RESPONSES, named_event, response, response_answer

BACKGROUND = {"background_responses": "allow"}


def act(gateway: Gateway, method: str, path: str, key: str = "acme") -> Reply:
    headers = {"Authorization": f"Bearer {secret_of(key)}", "Content-Length": 0 if method == "POST" else None}
    return gateway.send(http_request(method, f"{RESPONSES}/{path}", headers)).reply()


def create(gateway: Gateway, **fields: object) -> str:
    reply = gateway.post(RESPONSES, response(**fields)).ok()
    return (reply.events[-1]["response"] if fields.get("stream") else reply.json)["id"]


@pytest.mark.parametrize("max_event", ["16MiB", "1MiB"])
def test_a_huge_last_event_is_relayed_whole_or_fails_openly(rig: Rig, max_event: str):
    output = [{"type": "message", "content": [{"type": "output_text", "text": "x" * (2 << 20)}]}]
    last = response_answer(output=output, usage={"input_tokens": 12, "output_tokens": 5})
    sent = named_event("response.completed", sequence_number=0, response=last)
    pieces = [sent[start : start + 4096] for start in range(0, len(sent), 4096)]
    gateway = rig.gateway(rig.mock(lambda exchange: exchange.stream(*pieces)), edge={"max_event": max_event})
    reply, record = gateway.post(RESPONSES, response(stream=True)), gateway.record()
    if max_event == "16MiB":
        assert reply.body == sent
        assert (record["input_tokens"], record["output_tokens"], record["basis"]) == (12, 5, "reported")
    else:
        assert (reply.events[-1] if reply.status == 200 else reply.json)["error"]["code"] == "upstream_error"
        assert record["basis"] == "estimated"
        assert float(record["cost_usd"]) > 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_is_its_tenants_alone_even_after_a_restart(rig: Rig, engine: Engine, stream: bool):
    gateway = rig.gateway(engine, tenants={"other": {}})
    made = create(gateway, stream=stream)
    for _ in range(2):
        for method, path in [("GET", made), ("POST", f"{made}/cancel"), ("DELETE", made)]:
            assert act(gateway, method, path, "other").refusal == (404, "not_found")
        continued = gateway.post(RESPONSES, response(previous_response_id=made), "other")
        assert continued.refusal == (404, "not_found")
        assert gateway.sdk().responses.retrieve(made).usage.output_tokens == 20
        gateway.restart()

    create(gateway, previous_response_id=made)
    gateway.sdk().responses.delete(made)
    assert act(gateway, "GET", made).status == 404
    assert engine.get(f"{RESPONSES}/{made}").status == 404
    truth = engine.record()
    assert truth["received"] == 2
    assert micro_usd(gateway.usage_at_rest(output_tokens=40)["cost_usd"]) == price_of(truth)


def test_a_response_that_was_made_elsewhere_is_nobodys(rig: Rig, engine: Engine):
    made = engine.begin("POST", RESPONSES, response()).reply().ok().json["id"]
    assert act(rig.gateway(engine), "GET", made).refusal == (404, "not_found")


def test_a_continued_response_is_held_at_its_recorded_size(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, model={"context_window": 100_000})
    made = create(gateway, input=words(10_000))
    gateway.restart()
    create(gateway, previous_response_id=made)
    continued = max(gateway.records(2), key=lambda record: record["input_tokens"])
    assert continued["input_tokens"] == 10_007 + 20 + 8
    worst = price_of(continued | {"output_tokens": 100})
    assert worst <= micro_usd(continued["held_usd"]) <= worst * 11 // 10


def test_background_is_refused_by_name_unless_it_is_allowed(rig: Rig, engine: Engine):
    refused = rig.gateway(engine).post(RESPONSES, response(background=True))
    assert (refused.refusal, refused.error["param"]) == ((400, "unbounded_request"), "background")
    assert engine.record()["received"] == 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_background_response_is_held_until_it_ends_and_charged_once(rig: Rig, engine: Engine, stream: bool):
    gateway = rig.gateway(engine, acme=BACKGROUND | {"limits": {"spend": "$1/total"}})
    body = response(background=True, stream=stream, fake={"stall_after": 5})
    call = gateway.send(gateway.request(RESPONSES, body))
    if stream:
        made = Reply(200, call.head().headers, call.event()).events[0]["response"]["id"]
        call.close()
    else:
        made = call.reply().ok().json["id"]
    engine.wait_for(stalled=1)
    assert act(gateway, "GET", made).ok().json["status"] == "in_progress"
    assert float(gateway.counter("spend")["held"]) > 0

    engine.resume()
    truth = engine.wait_for(completed=1)
    gateway.usage_at_rest(output_tokens=20)
    assert act(gateway, "GET", made).ok().json["status"] == "completed"
    assert micro_usd(gateway.usage_at_rest(output_tokens=20)["cost_usd"]) == price_of(truth)


def test_a_cancelled_background_response_is_charged_what_it_made(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme=BACKGROUND)
    made = create(gateway, background=True, fake={"stall_after": 5})
    engine.wait_for(stalled=1)
    assert gateway.sdk().responses.cancel(made).status == "cancelled"
    truth = engine.wait_for(cancelled=1)
    assert micro_usd(gateway.usage_at_rest(output_tokens=5)["cost_usd"]) == price_of(truth)


def test_a_background_response_cannot_be_deleted_before_its_usage_is_read(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme=BACKGROUND)
    made = create(gateway, background=True, fake={"stall_after": 5})
    truth = engine.wait_for(stalled=1)
    assert act(gateway, "DELETE", made).refusal == (429, "rate_limit_exceeded")
    act(gateway, "POST", f"{made}/cancel").ok()
    assert micro_usd(gateway.usage_at_rest(output_tokens=5)["cost_usd"]) == price_of(truth)
    act(gateway, "DELETE", made).ok()


def test_a_tenants_background_responses_are_bounded_without_any_limit(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme=BACKGROUND, edge={"max_buffered_per_tenant": "128KiB"})
    for _ in range(2):
        create(gateway, background=True, fake={"stall_after": 5})
    refused = gateway.post(RESPONSES, response(background=True))
    assert (refused.status, refused.error["limit"]["meter"]) == (429, "buffered_bytes")
    engine.wait_for(stalled=2)
    engine.resume()


def test_a_background_response_is_cancelled_at_the_total_timeout(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme=BACKGROUND, upstream={"timeouts": {"total": "1s"}})
    create(gateway, background=True, fake={"stall_after": 5})
    truth = engine.wait_for(cancelled=1)
    assert micro_usd(gateway.record()["cost_usd"]) >= price_of(truth)
