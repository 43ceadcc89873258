"""The official OpenAI SDK, with nothing changed but its base URL and key."""

import time

import openai
import pytest

from tests.e2e.harness import HI, Engine, Rig, micro_usd, price_of, saying, wait_until, words


@pytest.mark.filterwarnings("ignore:deprecated")
def test_every_route_works_and_is_charged_what_the_engine_generated(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine)
    client = gateway.sdk()

    whole = client.chat.completions.create(model="m", messages=HI)
    chunks = client.chat.completions.create(model="m", messages=HI, stream=True)
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    )

    legacy = client.completions.create(model="m", prompt=["hi", "there"], n=2, max_tokens=5)
    assert len(legacy.choices) == 4
    chunks = client.completions.create(model="m", prompt=[1, 2, 3], max_tokens=5, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == legacy.choices[0].text

    assert len(client.embeddings.create(model="m", input=["a", "b", "c"]).data) == 3

    usage, truth = gateway.usage_at_rest(requests=5), engine.record()
    assert (usage["input_tokens"], usage["output_tokens"]) == (truth["input_tokens"], truth["output_tokens"])
    assert micro_usd(usage["cost_usd"]) == price_of(truth)
    assert usage["estimated"] == 0


def test_a_stream_ends_with_usage_if_the_client_asks(rig: Rig, engine: Engine):
    client = rig.gateway(engine).sdk()
    options = {"include_usage": True}
    with client.chat.completions.stream(model="m", messages=HI, n=2, stream_options=options) as stream:
        final = stream.get_final_completion()
    assert [choice.finish_reason for choice in final.choices] == ["stop", "stop"]
    assert final.usage.completion_tokens == 40


def test_the_model_list_shows_what_the_key_may_use(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, models={"large": {}}, acme={"models": ["m"]}, tenants={"other": {}})
    assert [model.id for model in gateway.sdk().models.list()] == ["m"]
    assert {model.id for model in gateway.sdk("other").models.list()} == {"m", "large"}


REFUSALS = {
    "invalid_request": (openai.BadRequestError, {}, {"max_tokens": -1}),
    "context_length_exceeded": (
        openai.BadRequestError,
        {"acme": {"max_input_tokens": 100}},
        {"messages": saying(words(200))},
    ),
    "request_exceeds_limit": (
        openai.BadRequestError,
        {"acme": {"limits": {"tokens": "100/min"}}},
        {"max_tokens": 500},
    ),
    "unbounded_request": (openai.BadRequestError, {}, {"service_tier": "priority"}),
    "invalid_api_key": (
        openai.AuthenticationError,
        {},
        {"extra_headers": {"Authorization": "Bearer confidential-but-wrong"}},
    ),
    "model_not_allowed": (openai.PermissionDeniedError, {"models": {"b": {}}, "acme": {"models": ["b"]}}, {}),
    "model_not_found": (openai.NotFoundError, {}, {"model": "nothing"}),
    "request_too_large": (
        openai.APIStatusError,
        {"edge": {"max_body": "4KiB"}},
        {"messages": saying(words(2000))},
    ),
    "upstream_error": (openai.InternalServerError, {}, {"extra_body": {"fake": {"drop_after": 0}}}),
    "upstream_timeout": (
        openai.InternalServerError,
        {"upstream": {"timeouts": {"first_byte": "100ms"}}},
        {"extra_body": {"fake": {"stall_after": 0}}},
    ),
}


@pytest.mark.parametrize("code", REFUSALS)
def test_each_refusal_raises_its_exception(rig: Rig, engine: Engine, code: str):
    exception, settings, arguments = REFUSALS[code]
    with pytest.raises(exception) as raised:
        rig.gateway(engine, **settings).sdk().chat.completions.create(
            **{"model": "m", "messages": HI} | arguments
        )
    assert raised.value.code == code
    assert raised.value.request_id
    assert code.startswith("upstream") or engine.record()["received"] == 0


@pytest.mark.parametrize(
    ("settings", "exception", "code"),
    [
        ({"acme": {"limits": {"concurrency": 1}}}, openai.RateLimitError, "rate_limit_exceeded"),
        ({"limits": {"concurrency": 1}}, openai.InternalServerError, "server_is_overloaded"),
    ],
)
def test_being_full_raises_by_whose_limit_it_is(rig: Rig, engine: Engine, settings, exception, code: str):
    gateway = rig.gateway(engine, **settings)
    gateway.stall()
    with pytest.raises(exception) as raised:
        gateway.sdk().chat.completions.create(model="m", messages=HI)
    assert raised.value.code == code
    assert int(raised.value.response.headers["retry-after"]) >= 1


def test_a_spent_budget_is_not_retried(rig: Rig, engine: Engine):
    engine.control(output_tokens=1000)
    gateway = rig.gateway(engine, acme={"limits": {"spend": "$0.01/month"}})
    client = gateway.sdk(max_retries=2)
    client.chat.completions.create(model="m", messages=HI, max_tokens=1000)
    with pytest.raises(openai.RateLimitError, match="resets") as raised:
        client.chat.completions.create(model="m", messages=HI, max_tokens=1000)
    assert raised.value.code == "insufficient_quota"
    assert raised.value.response.headers["x-should-retry"] == "false"
    assert raised.value.response.request.headers["x-stainless-retry-count"] == "0"


@pytest.mark.parametrize(
    "limits",
    [{"requests": {"rate": "1/s", "burst": 1}}, {"output_tokens": "20/s"}],
    ids=["requests", "tokens"],
)
def test_one_retry_after_the_stated_time_succeeds(rig: Rig, engine: Engine, limits):
    gateway = rig.gateway(engine, acme={"limits": limits})
    refused = gateway.chat_until(429, max_tokens=20)
    milliseconds = int(refused.headers["retry-after-ms"])
    assert 0 < milliseconds <= 1000 * int(refused.headers["retry-after"]) == 1000
    time.sleep(milliseconds / 1000)
    gateway.chat(max_tokens=20).ok()

    create = gateway.sdk(max_retries=1).chat.completions.with_raw_response.create
    wait_until(lambda: create(model="m", messages=HI, max_tokens=20).retries_taken, "the SDK has retried")


@pytest.mark.parametrize("fault", ["error_after", "drop_after"])
def test_a_stream_that_breaks_raises_instead_of_ending_quietly(rig: Rig, engine: Engine, fault: str):
    gateway = rig.gateway(engine)
    chunks = gateway.sdk().chat.completions.create(
        model="m", messages=HI, stream=True, extra_body={"fake": {fault: 3}}
    )
    with pytest.raises(openai.APIError):
        list(chunks)
    record = gateway.record()
    assert (record["outcome"], record["basis"], record["output_tokens"]) == ("upstream_error", "estimated", 3)
    assert engine.record()["received"] == 1
