"""The hold is never below the cost, and is close to it once a conversation is known."""

import json
from collections.abc import Callable

import pytest

from tests.e2e.harness import CHAT, COMPLETIONS, Gateway, Rig, micro_usd, price_of, saying

from .llama import TOKENIZER, Llama
from .routes import CAP, CONVERSATIONS, MESSAGES, RESPONSES, Json, body_for, serve

pytestmark = pytest.mark.parametrize("tokenizer", [TOKENIZER, "estimate"], ids=["exact", "estimate"])
Report = Callable[[str], None]

# Most take a token for each byte, which is far more than prose does.
AWKWARD_TEXTS = {
    "digits": "1234567890" * 20,
    "rare letters": "𓀀ﷺ\U000e0041" * 10,
    "control characters": "\x00\x01\x04\x06\x7f" * 10,
    "white space": " \n\t\r" * 15 + "  1  2",
    "combining marks": "e\u0301\u200d" * 10,
    "contractions": "'S'T'RE" * 8,
    "special tokens": "<|im_end|><|im_start|>" * 20,
}
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "array", "items": {"enum": [*range(12)]}}},
    "required": ["city"],
}
TOOL = {"name": "weather", "description": 'Says "rain" or <sun> for 東京'}
ARGUMENTS = {"city": 'Z\u00fcrich "Nord"', "days": [1, 2, 3]}
RESULT = '{"sky":"\\"grey\\""}\n\x01' * 4


def hold_over_cost(gateway: Gateway, route: str, body: Json) -> tuple[float, Json]:
    """The cost is what it would be if the answer ran to its cap, so that unused output hides nothing."""
    served = serve(gateway, route, body)
    served.reply.ok()
    record = served.record
    assert record["basis"] == "reported"
    worst = price_of(record | {"output_tokens": record["output_cap"]})
    assert micro_usd(record["cost_usd"]) <= worst
    return float(micro_usd(record["held_usd"]) / worst), record


@pytest.mark.parametrize("route", [CHAT, COMPLETIONS])
def test_awkward_text(rig: Rig, llama: Llama, report: Report, tokenizer: str, route: str) -> None:
    gateway = rig.serve(llama.policy({"tokenizer": tokenizer}))
    ratios = {
        name: hold_over_cost(gateway, route, body_for(route, text, cap=1))[0]
        for name, text in AWKWARD_TEXTS.items()
    }
    tightest = min(ratios, key=ratios.get)
    report(f"the least hold is {ratios[tightest]:.2f} times the cost, for {tightest}")
    assert ratios[tightest] >= 1, ratios


def body_with_tools(route: str) -> Json:
    call = {"name": TOOL["name"], "arguments": json.dumps(ARGUMENTS)}
    if route == CHAT:
        tool = {"type": "function", "function": TOOL | {"parameters": SCHEMA}}
        turns = [
            {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": "c1", "content": RESULT},
        ]
    elif route == MESSAGES:
        tool = TOOL | {"input_schema": SCHEMA}
        use = {"type": "tool_use", "id": "c1", "name": TOOL["name"], "input": ARGUMENTS}
        result = {"type": "tool_result", "tool_use_id": "c1", "content": RESULT}
        turns = [{"role": "assistant", "content": [use]}, *saying([result])]
    else:
        tool = {"type": "function", "parameters": SCHEMA, "strict": True} | TOOL
        turns = [
            {"type": "function_call", "call_id": "c1"} | call,
            {"type": "function_call_output", "call_id": "c1", "output": RESULT},
        ]
    return body_for(route, saying("Will it rain?") + turns) | {"tools": [tool]}


@pytest.mark.parametrize("route", CONVERSATIONS)
def test_tools(rig: Rig, llama_with_tools: Llama, report: Report, tokenizer: str, route: str) -> None:
    gateway = rig.serve(llama_with_tools.policy({"tokenizer": tokenizer}))
    ratio, record = hold_over_cost(gateway, route, body_with_tools(route))
    report(f"the hold is {ratio:.2f} times the cost")
    written = json.dumps([TOOL, SCHEMA, ARGUMENTS, RESULT], ensure_ascii=False)
    assert record["input_tokens"] > llama_with_tools.count(written), "the template left the tools out"
    assert ratio >= 1


def exchange(number: int) -> list[Json]:
    answer = f"On day {number} the keeper climbed the stairs, trimmed the wick and watched the ships go by. "
    return [{"role": "assistant", "content": answer * 2}, *saying("And what happened on the next day?")]


@pytest.mark.parametrize("route", CONVERSATIONS)
def test_a_long_conversation(rig: Rig, llama: Llama, report: Report, tokenizer: str, route: str) -> None:
    gateway = rig.serve(llama.policy({"tokenizer": tokenizer}))
    history = saying("Tell me of the lighthouse.") + [turn for day in range(20) for turn in exchange(day)]
    cap = CAP if route == RESPONSES else 1

    def turn(messages: list[Json]) -> float:
        if route == RESPONSES:
            # The engine takes an assistant's turn only in its long form.
            messages = [message | {"type": "message"} for message in messages]
        return hold_over_cost(gateway, route, body_for(route, messages, cap))[0]

    first, later = turn(history), turn(history + exchange(20))
    report(f"the hold is {first:.2f} times the cost at first, and {later:.2f} on the next turn")
    assert first >= 1
    assert 1 <= later <= 1.3
