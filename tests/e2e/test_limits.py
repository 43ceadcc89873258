"""Who may use how much."""

import hashlib
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.e2e.harness import COMPLETIONS, Engine, Rig, micro_usd, saying, secret_of, words

ONE = {"requests": "1/day"}


def keys(*names: str, **settings: object) -> list[dict[str, object]]:
    return [{"name": name, "secret": secret_of(name)} | settings for name in names]


def test_five_of_twenty_large_requests_run_and_each_refunds_what_it_did_not_use(rig: Rig, engine: Engine):
    tier = {
        "max_input_tokens": 16_000,
        "max_output_tokens": 2000,
        "limits": {"weighted_tokens": "120000/min"},
    }
    gateway = rig.gateway(engine, tiers={"standard": tier}, acme={"tier": "standard"})
    engine.control(output_tokens=300, stall_after=0)

    calls = [
        gateway.begin(messages=saying(words(15_000)), max_tokens=100_000, stream=True) for _ in range(20)
    ]
    assert sorted(call.head().status for call in calls) == [200] * 5 + [429] * 15
    running = [call for call in calls if call.head().status == 200]
    assert {call.head().headers["x-tokenweir-max-output"] for call in running} == {"2000"}
    assert {start["cap"] for start in engine.wait_for(stalled=5)["recent"]} == {2000}

    began = time.monotonic()
    before = gateway.counter("weighted_tokens")
    assert 23_000 <= before["held"] / 5 <= 23_020
    engine.resume()
    for call in running:
        call.reply()
    gateway.usage_at_rest(requests=5, refused=15)
    refunded = gateway.counter("weighted_tokens")["remaining"] - before["remaining"]
    most_refilled = 2000 * (time.monotonic() - began) + 1
    assert 5 * 6800 <= refunded <= 5 * 6800 + most_refilled


def test_requests_sent_at_once_cannot_overshoot(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"tokens": "1000/day"}})
    calls = [gateway.begin(max_tokens=290, stream=True, fake={"stall_after": 0}) for _ in range(20)]
    assert sorted(call.head().status for call in calls) == [200] * 3 + [429] * 17
    assert engine.record()["received"] == 3
    assert 3 * 290 < gateway.counter("tokens")["held"] <= 1000


@pytest.mark.parametrize("tokenizer", ["o200k_base", "estimate"])
@pytest.mark.parametrize("limits", [None, {"weighted_tokens": "60000/min"}, {"spend": "$0.10/day"}], ids=str)
def test_hi_with_no_cap_gets_through_a_small_window_and_small_limits(rig: Rig, limits, tokenizer: str):
    window = 131_072 if limits else 8192
    engine = rig.engine(context_window=window, template_tokens=30, output_tokens=200)
    model = {"context_window": window, "tokenizer": tokenizer}
    reply = rig.gateway(engine, model=model, acme={"limits": limits}).chat().ok()
    assert reply.json["choices"][0]["finish_reason"] == "stop"
    assert int(reply.headers["x-tokenweir-max-output"]) == engine.record()["recent"][0]["cap"]


def test_a_cap_that_is_within_the_policy_is_left_alone(rig: Rig, engine: Engine):
    reply = rig.gateway(engine, acme={"max_output_tokens": 100}).chat(max_tokens=100).ok()
    assert "x-tokenweir-max-output" not in reply.headers
    assert engine.record()["recent"][0]["cap"] == 100


def test_input_over_the_limit_is_refused_with_both_numbers_and_never_cut(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"max_input_tokens": 1000})
    assert (
        gateway.post(COMPLETIONS, {"model": "m", "prompt": words(1000)}).ok().json["usage"]["prompt_tokens"]
        == 1000
    )
    refused = gateway.post(COMPLETIONS, {"model": "m", "prompt": words(1001)})
    assert refused.refusal == (400, "context_length_exceeded")
    assert "maximum context length is 1000 tokens" in refused.error["message"]
    assert "1001" in refused.error["message"]


def test_choices_and_prompts_multiply_the_hold(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"max_choices": 4, "limits": {"output_tokens": "10000/day"}})
    too_many = gateway.chat(n=5)
    assert (too_many.status, too_many.error["param"]) == (400, "n")
    body = {"model": "m", "prompt": ["a", "b", "c"], "n": 4, "max_tokens": 100, "fake": {"stall_after": 0}}
    gateway.send(gateway.request(COMPLETIONS, body))
    engine.wait_for(stalled=1)
    assert gateway.counter("output_tokens")["held"] == 1200


SCOPES = {
    "global": (503, {"limits": ONE}),
    "tier": (503, {"tiers": {"free": {"pool": ONE}}, "acme": {"tier": "free"}}),
    "upstream": (503, {"upstream": {"limits": ONE}}),
    "model": (503, {"model": {"limits": ONE}}),
    "tenant": (429, {"acme": {"limits": ONE}}),
    "project": (429, {"acme": {"projects": {"p": {"limits": ONE}}, "keys": keys("acme", project="p")}}),
    "key": (429, {"acme": {"per_key": ONE}}),
    "user": (429, {"acme": {"per_user": ONE}}),
    "ip": (429, {"acme": {"per_ip": ONE}}),
}


@pytest.mark.parametrize("scope", SCOPES)
def test_a_refusal_names_its_limit_and_says_how_long_to_wait(rig: Rig, engine: Engine, scope: str):
    status, settings = SCOPES[scope]
    gateway = rig.gateway(engine, **settings)
    gateway.chat().ok()
    refused = gateway.chat()
    assert refused.refusal == (status, "rate_limit_exceeded" if status == 429 else "server_is_overloaded")
    assert {"scope": scope, "meter": "requests", "period": "day"}.items() <= refused.error["limit"].items()
    assert 86_000 < int(refused.headers["retry-after"]) <= 86_400
    assert refused.headers["x-should-retry"] == "false"
    assert engine.record()["received"] == 1


def test_more_keys_add_nothing_and_other_tenants_lose_nothing(rig: Rig, engine: Engine):
    acme = {"limits": {"requests": "2/day"}, "per_key": ONE, "keys": keys("a", "b", "c")}
    gateway = rig.gateway(engine, acme=acme, tenants={"other": {"limits": ONE}})
    assert [gateway.chat(key).status for key in ("a", "a", "b", "c", "other")] == [200, 429, 200, 429, 200]


def test_a_refused_request_takes_nothing_from_any_limit(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"requests": "10/day", "concurrency": 1}})
    gateway.stall()
    assert {gateway.chat().status for _ in range(5)} == {429}
    assert gateway.counter("requests")["remaining"] == 9


def test_rate_headers_show_the_callers_tightest_limits(rig: Rig, engine: Engine):
    acme = {"limits": {"requests": "100/day", "tokens": "1000/day"}, "per_key": {"requests": "10/day"}}
    headers = (
        rig.gateway(engine, acme=acme, limits={"requests": "2/day"}).chat(max_tokens=92, stream=True).headers
    )
    assert (headers["x-ratelimit-limit-requests"], headers["x-ratelimit-remaining-requests"]) == ("10", "9")
    assert (headers["x-ratelimit-limit-tokens"], headers["x-ratelimit-remaining-tokens"]) == ("1000", "900")
    assert headers["x-ratelimit-reset-requests"].startswith("2h2")
    assert headers["x-ratelimit-reset-tokens"].startswith("2h2")


def test_a_shadow_limit_is_recorded_and_leaves_the_others_standing(rig: Rig, engine: Engine):
    acme = {"limits": {"requests": {"rate": "1/day", "mode": "shadow"}}, "per_key": {"requests": "3/day"}}
    gateway = rig.gateway(engine, acme=acme)
    assert [gateway.chat().status for _ in range(4)] == [200, 200, 200, 429]
    admitted = [record for record in gateway.records(4) if record["status"] == 200]
    assert [record.get("shadow_limit") for record in admitted] == [None] + ["tenant:acme:requests/day"] * 2


def test_one_model_can_run_out_of_money_while_another_goes_on(rig: Rig, engine: Engine):
    engine.control(output_tokens=1000)
    acme = {"limits": {"spend": "$0.02/total"}, "by_model": {"large": {"spend": "$0.01/total"}}}
    gateway = rig.gateway(engine, models={"large": {}}, acme=acme)
    gateway.chat(model="large", max_tokens=1000).ok()
    assert gateway.chat(model="large", max_tokens=1000).refusal == (429, "insufficient_quota")
    gateway.chat(max_tokens=1000).ok()
    assert gateway.chat(max_tokens=1000).refusal == (429, "insufficient_quota")
    assert micro_usd(gateway.usage_at_rest(requests=2)["cost_usd"]) == 2 * 8016


def test_the_user_is_the_keys_else_the_headers_else_the_bodys(rig: Rig, engine: Engine):
    acme = {"per_user": ONE, "user_header": "X-User", "keys": keys("acme") + keys("bound", user="from-key")}
    gateway = rig.gateway(engine, acme=acme)
    header = {"X-User": "from-header"}
    gateway.chat("bound", header, user="from-body").ok()
    gateway.chat("acme", header, user="from-body").ok()
    gateway.chat(user="from-body").ok()
    gateway.chat().ok()
    users = [record.get("user") for record in gateway.records(4)]
    assert users == ["from-key", "from-header", "from-body", None]
    assert gateway.chat("bound", {"X-User": "new"}, user="new").error["limit"]["name"] == "from-key"
    assert gateway.chat().error["limit"]["scope"] == "user"


def test_a_named_users_limit_replaces_the_common_one(rig: Rig, engine: Engine):
    gateway = rig.gateway(
        engine, acme={"per_user": ONE, "users": {"lead": {"limits": {"requests": "2/day"}}}}
    )
    assert [gateway.chat(user="lead").status for _ in range(3)] == [200, 200, 429]


def test_a_key_may_be_given_by_its_hash_and_may_expire(rig: Rig, engine: Engine):
    hashed = {"name": "hashed", "sha256": hashlib.sha256(secret_of("hashed").encode()).hexdigest()}
    gateway = rig.gateway(engine, acme={"keys": [hashed, *keys("old", expires="2020-01-01")]})
    gateway.chat("hashed").ok()
    assert gateway.chat("old").refusal == (401, "invalid_api_key")
    for wrong in (None, "Bearer ", f"Bearer {hashed['sha256']}", f"Bearer {secret_of('hashed')[:-1]}"):
        assert gateway.chat(headers={"Authorization": wrong}).refusal == (401, "invalid_api_key")
    assert gateway.get("/v1/models", headers={"Authorization": None}).status == 401


def test_a_daily_quota_resets_at_the_tenants_midnight(rig: Rig, engine: Engine):
    # Wherever it is nearer noon, so that the day can't end during the test.
    zones = [ZoneInfo(name) for name in ("Asia/Seoul", "America/Bogota")]
    zone = min(zones, key=lambda zone: abs(datetime.now(zone).hour - 12))
    gateway = rig.gateway(engine, acme={"timezone": zone.key, "limits": {"requests": {"quota": "1/day"}}})
    gateway.chat().ok()
    before = datetime.now(zone)
    refused = gateway.chat()
    after = datetime.now(zone)
    assert refused.refusal == (429, "insufficient_quota")
    midnight = before.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    wait = timedelta(milliseconds=int(refused.headers["retry-after-ms"]))
    assert midnight - after <= wait <= midnight - before + timedelta(milliseconds=1)


def test_a_models_default_cap_is_only_for_requests_that_name_none(rig, engine):
    gateway = rig.gateway(engine, model={"default_output_tokens": 40})
    assert gateway.chat().ok().headers["x-tokenweir-max-output"] == "40"
    gateway.chat(max_tokens=60).ok()
    assert [start["cap"] for start in engine.record()["recent"]] == [40, 60]
