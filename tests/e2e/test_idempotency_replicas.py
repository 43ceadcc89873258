"""Replicas on one store make one call for a request, whichever of them its duplicates reach."""

import time

import pytest

from tests.e2e.harness import wait_until
from tests.e2e.harness.purging import purge

KEYED = {"Idempotency-Key": "order-1"}
STALLED = {"stall_after": 1}


@pytest.fixture
def redis(rig):
    return rig.stores.server()


def pair(rig, engine, redis, **settings):
    store = {"url": redis.url, "timeout": "20s", "lease": "6s"}
    gateways = [rig.gateway(engine, store=store, **settings) for _ in range(2)]
    wait_until(lambda: all(each.get("/readyz").status == 200 for each in gateways), "both are ready")
    return gateways


def test_a_duplicate_at_another_replica_waits_and_keeps_the_call_going(redis, rig, engine):
    first, second = pair(rig, engine, redis, idempotency={"grace": "2s"}, tenants={"other": {}})
    original = first.stall(headers=KEYED)
    assert second.chat(headers=KEYED).refusal == (422, "idempotency_key_reused")
    assert "idempotent-replayed" not in second.chat("other", KEYED).ok().headers
    duplicate = second.begin(headers=KEYED, stream=True, fake=STALLED)
    flights = "tokenweir:v1:{t:acme}:shelf:flight:order"
    wait_until(lambda: redis.call("ZCARD", flights) == "2", "its demand stands beside the original's marker")
    original.close()
    time.sleep(3.5)
    engine.resume()

    reply = duplicate.reply().ok()
    assert reply.headers["idempotent-replayed"] == "true"
    assert first.chat(headers=KEYED, stream=True, fake=STALLED).body == reply.body
    assert engine.wait_for(completed=2)["received"] == 2


def test_a_duplicate_is_not_refused_for_following_a_misuse_of_its_key(redis, rig, engine):
    first, second = pair(rig, engine, redis)
    original = first.chat(headers=KEYED).ok()
    wait_until(lambda: second.chat(headers=KEYED).body == original.body, "the answer is in the store")
    redis.freeze()
    misuse = second.begin(headers=KEYED, max_tokens=7)
    time.sleep(0.2)
    duplicate = second.begin(headers=KEYED)
    time.sleep(0.2)
    redis.thaw()
    assert misuse.reply().refusal == (422, "idempotency_key_reused")
    assert duplicate.reply().ok().body == original.body
    assert engine.record()["received"] == 1


def test_a_burst_over_both_replicas_makes_one_call(redis, rig, engine):
    gateways = pair(rig, engine, redis, tenants={"cached": {"cache": {"exact": {"when": "always"}}}})
    for number, (key, headers) in enumerate([("acme", KEYED), ("cached", {})], 1):
        calls = [gateways[index % 2].begin(key, headers, fake={"delay_ms": 200}) for index in range(20)]
        assert len({call.reply().ok().body for call in calls}) == 1
        assert engine.record()["received"] == number

    assert purge(gateways[0], tenant="cached").json == {"purged": 1}
    wait_until(
        lambda: gateways[1].chat("cached", fake={"delay_ms": 200}).headers["x-tokenweir-cache"] == "miss",
        "the other replica has forgotten it",
    )


def test_an_sdks_retry_at_another_replica_gets_the_answer_that_it_timed_out_on(redis, rig, engine):
    first, second = pair(rig, engine, redis)
    declared = {"x-stainless-read-timeout": "0.1"}
    original = first.begin(headers=declared | {"x-stainless-retry-count": 0}, fake=STALLED)
    engine.wait_for(stalled=1)
    time.sleep(0.1)
    original.close()
    wait_until(lambda: redis.call("EVAL", "return #redis.call('KEYS', '*flight*')", 0) != "0", "it is marked")
    retry = second.begin(headers=declared | {"x-stainless-retry-count": 1}, fake=STALLED)
    time.sleep(0.2)
    engine.resume()

    assert retry.reply().ok().headers["idempotent-replayed"] == "true"
    assert engine.record()["received"] == 1


def test_a_duplicate_runs_when_the_originals_replica_has_died(redis, rig, engine):
    first, second = pair(rig, engine, redis)
    engine.control(stall_after=1)
    first.stall(headers=KEYED, fake={})
    engine.control(stall_after=-1)
    duplicate = second.begin(headers=KEYED, stream=True, fake={})
    first.process.kill()

    assert "idempotent-replayed" not in duplicate.reply().ok().headers
    first.start()


def test_while_the_store_is_down_a_key_is_refused_and_a_cache_is_missed(redis, rig, engine):
    store = {"url": redis.url, "timeout": "20s", "on_outage": {"local_share": "50%"}}
    gateway = rig.gateway(engine, store=store, acme={"cache": {"exact": {"when": "always"}}})
    gateway.chat_until(200)
    first = gateway.chat(headers=KEYED, seed=1).ok()
    stored = "return #redis.call('KEYS', '*idempotency*')"
    wait_until(lambda: redis.call("EVAL", stored, 0) != "0", "the answer is stored")
    redis.call("SAVE")
    redis.kill()
    gateway.process.wait_for("only the local share")

    refused = gateway.chat(headers={"Idempotency-Key": "order-2"})
    assert (refused.refusal, refused.headers["retry-after"]) == ((503, "store_unavailable"), "1")
    assert engine.record()["received"] == 2
    unkeyed = gateway.chat(headers={"x-stainless-retry-count": 1}, seed=2)
    assert unkeyed.ok().headers["x-tokenweir-cache"] == "miss"

    redis.start()
    gateway.process.wait_for("available again")
    replay = gateway.chat_until(200, headers=KEYED, seed=1)
    assert (replay.headers["idempotent-replayed"], replay.body) == ("true", first.body)
    gateway.chat(headers={"Idempotency-Key": "order-2"}).ok()
