"""The three formats of a conversation, so that one test can run on each."""

import json
from dataclasses import dataclass
from typing import Any

from .calls import CHAT, HI, chat

MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"
RESPONSES = "/v1/responses"


def message(**fields: object) -> dict[str, Any]:
    return chat(max_tokens=100) | fields


def response(**fields: object) -> dict[str, Any]:
    return {"model": "m", "input": "hi", "max_output_tokens": 100} | fields


def named_event(name: str, **fields: object) -> bytes:
    return f"event: {name}\ndata: {json.dumps({'type': name} | fields)}\n\n".encode()


def message_answer(**usage: object) -> dict[str, Any]:
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": "hi"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 8, "output_tokens": 1} | usage,
    }


def response_answer(**fields: object) -> dict[str, Any]:
    usage = {"input_tokens": 8, "output_tokens": 1}
    return {
        "id": "resp_1",
        "object": "response",
        "status": "completed",
        "output": [],
        "usage": usage,
    } | fields


@dataclass(frozen=True)
class Format:
    name: str
    path: str
    history_field: str
    cap_field: str

    def body(self, history: object = HI, cap: int = 100, **fields: object) -> dict[str, Any]:
        return {"model": "m", self.history_field: history, self.cap_field: cap} | fields

    def tool(self, name: str, description: str = "Keeps a note.") -> dict[str, Any]:
        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        named = {"name": name, "description": description}
        return {
            CHAT: {"type": "function", "function": named | {"parameters": schema}},
            RESPONSES: {"type": "function", "parameters": schema} | named,
            MESSAGES: named | {"input_schema": schema},
        }[self.path]

    def tool_turn(self, call_id: str, name: str, arguments: object, result: str) -> list[dict[str, Any]]:
        """What a call and its result add to the history."""
        function = {"name": name, "arguments": json.dumps(arguments)}
        use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return {
            CHAT: [
                {
                    "role": "assistant",
                    "tool_calls": [{"id": call_id, "type": "function", "function": function}],
                },
                {"role": "tool", "tool_call_id": call_id, "content": result},
            ],
            RESPONSES: [
                {"type": "function_call", "call_id": call_id} | function,
                {"type": "function_call_output", "call_id": call_id, "output": result},
            ],
            MESSAGES: [
                {"role": "assistant", "content": [use]},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}],
                },
            ],
        }[self.path]


FORMATS = [
    Format("chat", CHAT, "messages", "max_tokens"),
    Format("responses", RESPONSES, "input", "max_output_tokens"),
    Format("messages", MESSAGES, "messages", "max_tokens"),
]
