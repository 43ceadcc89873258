"""The exact and the semantic cache."""

import json

import pytest

from tests.e2e.harness import (
    ADMIN_TOKEN,
    COMPLETIONS,
    DONE,
    EMBEDDINGS,
    answer,
    policy,
    run,
    saying,
    secret_of,
    wait_until,
)
from tests.e2e.harness.formats import FORMATS, MESSAGES, RESPONSES, message, response
from tests.e2e.harness.purging import purge
from tests.e2e.harness.sdks import PythonSdks

ALWAYS = {"cache": {"exact": {"when": "always"}}}
SEMANTIC = {"cache": {"semantic": {"model": "embed", "threshold": 0.9}}}


def verdict(reply):
    return reply.ok().headers["x-tokenweir-cache"]


def verdicts(gateway, count=2, **fields):
    return [verdict(gateway.chat(**fields)) for _ in range(count)]


def keys(**own):
    return {"keys": [{"name": name, "secret": secret_of(name)} | more for name, more in own.items()]}


def test_a_hit_costs_a_request_credit_and_records_the_saving(rig, engine):
    gateway = rig.gateway(engine, acme=ALWAYS | {"limits": {"requests": "2/hour"}})
    first, second = gateway.chat(), gateway.chat()

    assert (verdict(first), verdict(second), second.body) == ("miss", "hit", first.body)
    assert second.headers["x-ratelimit-remaining-requests"] == "0"
    original, hit = gateway.records(2)
    assert (hit["reuse"], hit["saved_usd"]) == ("hit", original["cost_usd"])
    assert gateway.usage_at_rest(requests=2, output_tokens=20)["cost_usd"] == original["cost_usd"]
    assert gateway.chat().refusal == (429, "rate_limit_exceeded")
    (stats,) = gateway.admin("/admin/v1/cache").json["tenants"]
    assert (stats["hits"], stats["misses"], stats["saved_usd"]) == (1, 1, original["cost_usd"])


def test_it_is_off_unless_set_and_takes_only_deterministic_requests_by_default(rig, engine):
    gateway = rig.gateway(engine, acme={"cache": {"exact": {"ttl": "1h"}}}, tenants={"plain": {}})
    assert verdicts(gateway, key="plain", temperature=0) == [None, None]
    assert verdicts(gateway) == verdicts(gateway, temperature=0.1) == ["miss", "miss"]
    assert verdicts(gateway, temperature=0.0) == ["miss", "hit"]
    assert [verdict(gateway.post(EMBEDDINGS, {"model": "m", "input": "a"})) for _ in range(2)] == [
        "miss",
        "hit",
    ]


def test_the_key_is_all_that_can_change_the_answer(rig, engine):
    narrow = keys(
        acme={},
        twin={},
        short={"max_output_tokens": 5},
        barred={"models": ["n"]},
        tiny={"max_input_tokens": 1},
    )
    gateway = rig.gateway(engine, models={"n": {}}, acme=ALWAYS | narrow, tenants={"other": ALWAYS})
    assert verdict(gateway.chat()) == "miss"

    respelt = b'{ "messages": [{"content": "h\\u0069", "role": "user"}], "stream": false, "model": "m"}'
    assert verdict(gateway.post("/v1/chat/completions", respelt)) == verdict(gateway.chat("twin")) == "hit"
    changes = [
        {"model": "n"},
        {"seed": 1},
        {"novel": 1},
        {"max_tokens": 9},
        {"key": "short"},
        {"key": "other"},
    ]
    assert [verdict(gateway.chat(**change)) for change in changes] == ["miss"] * len(changes)
    assert gateway.chat("barred").refusal == (403, "model_not_allowed")
    assert gateway.chat("tiny").refusal == (400, "context_length_exceeded")
    betas = [{}, {"anthropic-beta": "a"}, {"anthropic-beta": "a"}]
    assert [verdict(gateway.post(MESSAGES, message(), headers=each)) for each in betas] == [
        "miss",
        "miss",
        "hit",
    ]


def said(api, final):
    """What must be equal however an answer came."""
    if api == "chat":
        (choice,) = final["choices"]
        calls = [
            (c["id"], c["function"]["name"], c["function"]["arguments"])
            for c in choice["message"].get("tool_calls") or []
        ]
        return final["id"], choice["message"].get("content"), calls, choice["finish_reason"]
    if api == "messages":
        blocks = [
            [block.get(name) for name in ("type", "text", "input", "thinking", "signature")]
            for block in final["content"]
        ]
        return (
            final["id"],
            blocks,
            final["stop_reason"],
            final["usage"]["input_tokens"],
            final["usage"]["output_tokens"],
        )
    items = [
        (item.get("arguments"), [part["text"] for part in item.get("content", [])])
        for item in final["output"]
    ]
    return final["id"], items, final["usage"]


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.name)
def test_one_answer_serves_the_sdks_streamed_and_unstreamed(rig, engine, form):
    gateway = rig.gateway(engine, acme=ALWAYS)
    own = {
        "responses": {"store": False},
        "messages": {"thinking": {"type": "enabled", "budget_tokens": 1024}},
    }
    tool = {"tools": [form.tool("note")], "extra": {"fake": {"call_tool": 0, "reasoning_tokens": 3}}}
    if form.name == "chat":
        tool["tools"][0]["function"]["strict"] = True
    for number, (streams_first, more) in enumerate([(True, {}), (False, {}), (True, tool), (False, tool)], 1):
        body = form.body(saying(str(number)), cap=2000, **own.get(form.name, {}), **more)
        first, second = (
            PythonSdks().ask(gateway.url, secret_of("acme"), form.name, stream, body)
            for stream in (streams_first, not streams_first)
        )
        assert said(form.name, second["final"]) == said(form.name, first["final"])
        assert engine.record()["received"] == number
        assert more or (first | second)["streamed"]


def test_a_stream_has_a_usage_chunk_only_for_those_who_ask(rig, engine):
    gateway = rig.gateway(engine, acme=ALWAYS)
    plain = gateway.chat(stream=True, n=2)
    counted = gateway.chat(stream=True, n=2, stream_options={"include_usage": True})
    assert (verdict(counted), counted.events[-1]["usage"]["completion_tokens"]) == ("hit", 40)
    assert sorted(counted.text) == sorted(plain.text)
    assert gateway.chat(stream=True, n=2).body == plain.body

    whole = gateway.post(COMPLETIONS, {"model": "m", "prompt": "a"}).json
    streamed = gateway.post(COMPLETIONS, {"model": "m", "prompt": "a", "stream": True})
    assert (verdict(streamed), streamed.events[0]["choices"]) == ("hit", whole["choices"])
    assert "usage" not in streamed.events[-1]


def test_identical_misses_at_once_make_one_call_even_if_its_client_leaves(rig, engine):
    gateway = rig.gateway(engine, acme=ALWAYS, threads=1)
    fields = {"fake": {"stall_after": 1, "output_tokens": 600}}
    first = gateway.stall(**fields)
    others = [gateway.begin(stream=number % 2 == 0, **fields) for number in range(10)]
    wait_until(lambda: gateway.metric("tokenweir_buffered_bytes") >= 11 * 16384, "all of them wait")
    first.close()
    engine.resume()

    assert [verdict(call.reply()) for call in others] == ["hit"] * 10
    assert engine.record()["received"] == 1


def test_a_miss_whose_client_leaves_is_stopped_at_once(rig, engine):
    rig.gateway(engine, acme=ALWAYS, idempotency={"grace": "60s"}).stall().close()
    engine.wait_for(cancelled=1)


@pytest.mark.parametrize(
    "fault", [{"status": 500}, {"error_after": 2}, {"drop_after": 2}, {"ignore_cap": True}]
)
def test_a_cut_or_failed_answer_is_never_stored(rig, engine, fault):
    gateway = rig.gateway(engine, acme=ALWAYS | {"retries": "off"})
    for _ in range(2):
        gateway.chat(stream=True, max_tokens=5, fake=fault | {"output_tokens": 200})
    assert engine.record()["received"] == 2


@pytest.mark.parametrize(("reason", "second"), [("abort", "miss"), ("error", "miss"), ("length", "hit")])
def test_nor_is_one_that_the_engine_gave_up_on(rig, reason, second):
    body = answer()
    body["choices"][0]["finish_reason"] = reason
    body["choices"][0]["message"]["content"] = 'It said "finish_reason":"abort".'
    gateway = rig.gateway(rig.mock(lambda exchange: exchange.respond(body)), acme=ALWAYS)
    assert verdicts(gateway) == ["miss", second]


def test_those_who_wait_do_not_share_a_failure(rig, engine):
    gateway = rig.gateway(engine, acme=ALWAYS)
    engine.control(stall_after=1, error_after=3)
    first = gateway.stall(fake={})
    second = gateway.begin(stream=True, fake={})
    engine.control(stall_after=-1, error_after=-1)
    engine.resume()
    assert "error" in first.reply().events[-1]
    reply = second.reply()
    assert (verdict(reply), reply.body.endswith(DONE)) == ("miss", True)


@pytest.mark.parametrize("way", ["shorten", "fallback"])
def test_an_answer_that_was_made_for_want_of_money_is_not_stored(rig, engine, way):
    poor = {"limits": {"spend": "$0.009/day"}, "when_spent": [way]}
    gateway = rig.gateway(
        engine,
        model={"fallback": "free"},
        models={"free": {"price": {"input": 0, "output": 0}}},
        acme=ALWAYS | keys(acme={}, poor=poor),
    )
    gateway.chat("poor", max_tokens=1000, fake={"output_tokens": 900}).ok()
    reply = gateway.chat("poor", max_tokens=1000).ok()
    assert reply.headers["x-tokenweir-max-output" if way == "shorten" else "x-tokenweir-fallback"]
    assert verdicts(gateway, max_tokens=1000) == ["miss", "hit"]


def test_a_response_that_the_upstream_keeps_is_not_cached(rig, engine):
    gateway = rig.gateway(engine, acme=ALWAYS)
    assert [verdict(gateway.post(RESPONSES, response())) for _ in range(2)] == ["miss", "miss"]


def test_cache_control_is_obeyed(rig, engine):
    gateway = rig.gateway(engine, acme=ALWAYS)
    assert verdicts(gateway, headers={"Cache-Control": "private, No-Store"}) == ["miss", "miss"]
    assert verdicts(gateway) == ["miss", "hit"]
    fresh = gateway.chat(headers={"Cache-Control": "no-cache"})
    assert verdict(fresh) == "miss"
    assert gateway.chat().body == fresh.body


def test_answers_expire_and_outlast_a_restart(rig, engine):
    brief = {"cache": {"exact": {"when": "always", "ttl": "1s"}}}
    gateway = rig.gateway(engine, acme=ALWAYS | keys(acme={}, brief=brief))
    gateway.chat().ok()
    gateway.restart()
    assert verdict(gateway.chat()) == "hit"
    wait_until(lambda: verdict(gateway.chat("brief")) == "miss", "the answer is too old for this key")


def test_a_tenant_fills_only_its_share(rig, engine):
    room = {"max_size": "64KiB", "max_per_tenant": "25%", "max_answer": "8KiB"}
    gateway = rig.gateway(engine, acme=ALWAYS, tenants={"other": ALWAYS}, cache=room)
    gateway.chat("other").ok()
    assert verdicts(gateway, fake={"output_tokens": 3000}) == ["miss", "miss"]
    for seed in range(40):
        gateway.chat(seed=seed, fake={"output_tokens": 400}).ok()
    gateway.restart()
    assert verdict(gateway.chat("other")) == "hit"
    assert verdict(gateway.chat(seed=39, fake={"output_tokens": 400})) == "hit"
    assert verdict(gateway.chat(seed=0, fake={"output_tokens": 400})) == "miss"


def test_an_operator_purges_one_tenant_or_all(rig, engine, monkeypatch):
    gateway = rig.gateway(engine, acme=ALWAYS, tenants={"other": ALWAYS})
    for key in ("acme", "other"):
        gateway.chat(key).ok()
    assert purge(gateway, tennant="acme").status == purge(gateway, tenant="").status == 400
    assert purge(gateway, tenant="acme").json == {"purged": 1}
    assert [verdict(gateway.chat(key)) for key in ("acme", "other")] == ["miss", "hit"]

    monkeypatch.setenv("TOKENWEIR_ADMIN_TOKEN", ADMIN_TOKEN)
    where = ("--admin-url", gateway.admin_url)
    assert "--all" in run("cache", "purge", *where, status=1).stderr
    assert json.loads(run("cache", "purge", "--all", "--json", *where).stdout) == {"purged": 2}
    assert verdict(gateway.chat("other")) == "miss"
    assert run("cache", "stats", "--tenant", "other", *where).stdout.splitlines()[1].split()[:4] == [
        "other",
        "1",
        "0",
        "2",
    ]


def embed_by_topic(exchange):
    """Every question about cats is close to every other, and far from the rest."""
    text = exchange.json["input"]
    vector = [3, len(text) / 100, 0] if "cat" in text else [0, 0, 2]
    exchange.respond({"data": [{"embedding": vector}], "usage": {"prompt_tokens": 5, "total_tokens": 5}})


def semantic_gateway(rig, engine, embedder, **settings):
    config = policy(
        engine.url, **{"acme": SEMANTIC, "models": {"embed": {"upstream": "embedder"}}} | settings
    )
    config["upstreams"]["embedder"] = {"kind": "vllm", "url": embedder.url}
    return rig.serve(config)


def learn(gateway, ask):
    reply = ask()
    assert verdict(reply) == "miss"
    wait_until(
        lambda: gateway.admin("/admin/v1/cache").json["tenants"][0]["questions"], "the question is indexed"
    )
    return reply


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.name)
def test_a_like_question_is_answered_and_its_embedding_is_charged(rig, engine, form):
    gateway = semantic_gateway(rig, engine, rig.mock(embed_by_topic), acme=SEMANTIC | {"models": ["m"]})
    own = {"store": False} if form.name == "responses" else {}
    first = learn(gateway, lambda: gateway.post(form.path, form.body(saying("Why do cats purr?"), **own)))
    second = gateway.post(form.path, form.body(saying("What makes a cat purr?"), **own))

    assert (verdict(second), second.body) == ("semantic", first.body)
    _, original, embedding, hit = gateway.records(4)
    assert (embedding["model"], embedding["input_tokens"], embedding["tenant"]) == ("embed", 5, "acme")
    assert embedding["parent_id"] == hit["request_id"]
    assert (hit["reuse"], hit["saved_usd"]) == ("semantic", original["cost_usd"])


def test_only_the_wording_of_the_last_message_may_differ(rig, engine):
    embedder = rig.mock(embed_by_topic)
    gateway = semantic_gateway(rig, engine, embedder, tenants={"other": SEMANTIC})
    question = saying("Can I feed 2 cats?")
    learn(gateway, lambda: gateway.chat(messages=question))
    differing = [
        {"messages": saying("Can I feed 3 cats?")},
        {"messages": saying("Can't I feed 2 cats?")},
        {"messages": saying("Can I feed 2 dogs?")},
        {"messages": saying("Can 2 cats feed me? I wonder.")},
        {"messages": [{"role": "system", "content": "Rhyme."}, *question]},
        {"messages": question, "temperature": 0.5},
        {"messages": question, "user": "someone"},
        {"messages": question, "key": "other"},
    ]
    assert [verdict(gateway.chat(**each)) for each in differing] == ["miss"] * len(differing)
    assert verdict(gateway.chat(messages=saying("May I feed two cats?"), stream=True)) == "semantic"

    embedded = len(embedder.exchanges)
    assert verdicts(gateway, messages=question, tools=[FORMATS[0].tool("feed")]) == ["miss", "miss"]
    assert verdicts(gateway, messages=saying("cat " * 300)) == ["miss", "miss"]
    assert len(embedder.exchanges) == embedded
    purge(gateway, tenant="acme").ok()
    assert verdict(gateway.chat(messages=question)) == "miss"


@pytest.mark.parametrize(
    "fault",
    [
        lambda exchange: exchange.respond({}, 500),
        lambda exchange: exchange.respond({"data": [{"embedding": [0, 0]}]}),
        lambda exchange: exchange.respond(b"<html>"),
        lambda exchange: exchange.stall(),
    ],
    ids=["error", "zeros", "not json", "silence"],
)
def test_if_embedding_fails_the_request_goes_on_as_a_miss(rig, engine, fault):
    embedder = rig.mock(fault)
    assert verdict(semantic_gateway(rig, engine, embedder).chat()) == "miss"
    assert len(embedder.exchanges) == 1


@pytest.mark.parametrize(("allowed", "answers"), [(1, 1), (2, 1), (3, 2)])
def test_an_embedding_never_takes_the_last_request_credit(rig, engine, allowed, answers):
    embedder = rig.mock(embed_by_topic)
    limits = {"limits": {"requests": f"{allowed}/hour"}}
    gateway = semantic_gateway(rig, engine, embedder, acme=SEMANTIC | limits)
    assert [gateway.chat().status for _ in range(answers + 1)] == [200] * answers + [429]
    assert len(embedder.exchanges) == allowed - answers


def test_an_embedding_is_never_made_by_a_fallback_model(rig, engine):
    dear = {"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 10_000}}
    embedder = rig.mock(lambda exchange: exchange.respond(dear))
    models = {"embed": {"upstream": "embedder", "fallback": "other"}, "other": {"upstream": "embedder"}}
    spent = {"by_model": {"embed": {"spend": "$0.03/day"}}, "when_spent": ["fallback"]}
    gateway = semantic_gateway(rig, engine, embedder, models=models, acme=SEMANTIC | spent)
    assert [verdict(gateway.chat(messages=saying(text))) for text in ("Why?", "How?")] == ["miss", "miss"]
    assert [each.json["model"] for each in embedder.exchanges] == ["embed"]
    assert gateway.records(4)[2]["error_code"] == "insufficient_quota"


def test_a_client_that_leaves_during_the_embedding_leaves_nothing_running(rig, engine):
    embedder = rig.mock(lambda exchange: exchange.stall())
    gateway = semantic_gateway(rig, engine, embedder)
    call = gateway.begin()
    wait_until(lambda: embedder.exchanges, "the embedding is asked for")
    call.close()
    assert [record["outcome"] for record in gateway.records(2)] == ["client_left"] * 2
    assert engine.record()["received"] == 0
