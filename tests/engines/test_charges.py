"""What is charged is what the engine did, and no field makes it do more than the cap."""

import pytest

from tests.e2e.harness import CHAT, COMPLETIONS, Rig, micro_usd, price_of

from .llama import ENDLESS, SLOTS, TOKENIZER, Llama, patiently
from .routes import CAP, MESSAGES, ROUTES, STORY, body_for, reported, serve

CAP_NAMES = [
    "n_predict", "max_completion_tokens", "max_tokens", "max_output_tokens", "max_new_tokens", "num_predict",
]  # fmt: skip
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@streamed_or_not
@pytest.mark.parametrize("route", ROUTES)
def test_the_charge_is_the_engines_usage(rig: Rig, llama: Llama, route: str, stream: bool) -> None:
    gateway = rig.serve(llama.policy())
    body = body_for(route) | {"stream": stream}
    if stream and route in (CHAT, COMPLETIONS):
        body["stream_options"] = {"include_usage": True}
    before = llama.generated()
    served = serve(gateway, route, body)

    record = served.record
    charged = record["input_tokens"], record.get("cached_input_tokens", 0), record["output_tokens"]
    assert charged == reported(served.reply.ok())
    assert record["output_tokens"] == llama.generated() - before > 0
    assert (record["basis"], record["outcome"]) == ("reported", "completed")
    assert micro_usd(record["cost_usd"]) == price_of(record)


@pytest.mark.parametrize("route", [CHAT, COMPLETIONS])
def test_a_stream_that_asks_for_no_usage_is_charged_it(rig: Rig, llama: Llama, route: str) -> None:
    before = llama.generated()
    body = body_for(route, cap=4) | {"stream": True, "stream_options": {"include_usage": False}}
    served = serve(rig.serve(llama.policy()), route, body)
    assert served.reply.ok().body.endswith(b"data: [DONE]\n\n")
    assert served.record["basis"] == "reported"
    assert served.record["output_tokens"] == llama.generated() - before > 0


@streamed_or_not
@pytest.mark.parametrize(
    ("route", "fields"),
    [(CHAT, {"n": SLOTS}), (COMPLETIONS, {"prompt": ["Once", STORY * 3, "Twice"]})],
    ids=["choices", "prompts"],
)
def test_every_sequence_is_charged_though_the_usage_covers_one(
    rig: Rig, llama: Llama, route: str, fields: dict, stream: bool
) -> None:
    before = llama.generated()
    body = body_for(route, cap=4) | ENDLESS | fields | {"stream": stream}
    served = serve(rig.serve(llama.policy({"tokenizer": TOKENIZER})), route, body)
    served.reply.ok()
    assert served.record["output_tokens"] >= llama.generated() - before > 4
    assert served.record["input_tokens"] >= sum(map(llama.count, fields.get("prompt", [STORY])))


@streamed_or_not
@pytest.mark.parametrize("choices", [1, SLOTS])
def test_output_that_is_not_utf8_is_charged(rig: Rig, llama: Llama, choices: int, stream: bool) -> None:
    """The engine generates it all, and then streams no text or answers 500."""
    lead_byte = "183"
    before = llama.generated()
    body = body_for(CHAT, cap=6) | {"logit_bias": {lead_byte: 100}, "n": choices, "stream": stream}
    served = serve(rig.serve(llama.policy()), CHAT, body)
    assert served.reply.status == (200 if stream else 500)
    llama.wait_until_idle()
    assert served.record["output_tokens"] >= llama.generated() - before >= 6


def test_without_the_gateway_n_predict_lifts_the_cap(llama: Llama) -> None:
    reply = patiently(llama.begin(CHAT, body_for(CHAT, cap=2) | {"n_predict": 5}))
    assert reply.ok().json["usage"]["completion_tokens"] == 5


@pytest.mark.parametrize("route", ROUTES)
def test_no_name_of_the_cap_lifts_it(rig: Rig, llama: Llama, route: str) -> None:
    gateway = rig.serve(llama.policy(acme={"max_output_tokens": CAP}))
    # The engine reads a cap into 32 bits, where the last of these is -1, for none.
    for caps in (dict.fromkeys(CAP_NAMES, 3 * CAP), {"n_predict": -1}, dict.fromkeys(CAP_NAMES, 2**32 - 1)):
        before = llama.generated()
        served = serve(gateway, route, body_for(route) | caps | ({} if route == MESSAGES else ENDLESS))
        served.reply.ok()
        assert llama.generated() - before == served.record["output_tokens"] == CAP, caps


@pytest.mark.parametrize("route", ROUTES)
def test_fields_that_add_unseen_work_never_reach_the_engine(rig: Rig, llama: Llama, route: str) -> None:
    gateway = rig.serve(llama.policy(acme={"max_choices": 1}))
    before = llama.steps()
    for field in ({"n_cmpl": SLOTS}, {"n": SLOTS}, {"ignore_eos": True}, {"id_slot": 0}, {"n_probs": 1000}):
        reply = serve(gateway, route, body_for(route) | field).reply
        assert (reply.status, reply.error["param"]) == (400, *field)
    assert llama.steps() == before
