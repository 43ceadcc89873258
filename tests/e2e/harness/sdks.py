"""The official SDKs of both languages behind one call. The TypeScript half is tests/clients/driver.ts.

An outcome has the SDK's `final` object and the text that it `streamed`, or else the `error` that it raised.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import anthropic
import openai

from .process import PATIENCE

Outcome = dict[str, Any]


class PythonSdks:
    def ask(self, url: str, key: str, api: str, stream: bool, body: dict[str, Any]) -> Outcome:
        options = {"api_key": key, "max_retries": 0, "timeout": PATIENCE}
        arguments = dict(body)
        arguments["extra_body"] = arguments.pop("extra", {})
        if api == "messages":
            client = anthropic.Anthropic(base_url=url, **options)
            resource, read = client.messages, self._read_message
        elif api == "responses":
            client = openai.OpenAI(base_url=f"{url}/v1", **options)
            resource, read = client.responses, self._read_response
        else:
            client = openai.OpenAI(base_url=f"{url}/v1", **options)
            resource, read = client.chat.completions, self._read_chat
        try:
            with client:
                if not stream:
                    return {"final": resource.create(**arguments).to_dict()}
                with resource.stream(**arguments) as events:
                    streamed, final = read(events)
                return {"streamed": streamed, "final": final.to_dict(warnings=False)}
        except (openai.APIError, anthropic.APIError) as error:
            detail = error.body if isinstance(error.body, dict) else {}
            code, status = detail.get("error", detail).get("code"), getattr(error, "status_code", None)
            return {"error": {"name": type(error).__name__, "status": status, "code": code}}

    @staticmethod
    def _read_message(events: Any) -> tuple[str, Any]:
        return "".join(events.text_stream), events.get_final_message()

    @staticmethod
    def _read_response(events: Any) -> tuple[str, Any]:
        seen = list(events)
        streamed = "".join(event.delta for event in seen if event.type == "response.output_text.delta")
        # get_final_response() raises on any incomplete response, OpenAI's own included.
        is_cut = seen[-1].type == "response.incomplete"
        return streamed, seen[-1].response if is_cut else events.get_final_response()

    @staticmethod
    def _read_chat(events: Any) -> tuple[str, Any]:
        streamed = "".join(event.delta for event in events if event.type == "content.delta")
        try:
            return streamed, events.get_final_completion()
        except openai.LengthFinishReasonError as error:  # Likewise for any `finish_reason: length`.
            return streamed, error.completion

    def close(self) -> None:
        """Each call closes its own client."""


class TypeScriptSdks:
    def __init__(self) -> None:
        driver = Path(__file__).parents[2] / "clients/dist/driver.js"
        assert driver.exists(), "./run test e2e builds the driver"
        self._node = subprocess.Popen(
            ["node", driver],
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, url: str, key: str, api: str, stream: bool, body: dict[str, Any]) -> Outcome:
        whole = {name: value for name, value in body.items() if name != "extra"} | body.get("extra", {})
        question = {"url": url, "key": key, "api": api, "stream": stream, "body": whole}
        print(json.dumps(question), file=self._node.stdin, flush=True)
        return json.loads(self._node.stdout.readline())

    def close(self) -> None:
        self._node.terminate()
        self._node.communicate()
