"""What reading an agent's transcript adds to a request's CPU time, and how that grows with its length."""

import json
import statistics
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from bench.report import Row
from bench.servers import Server, fake_engine, gateway

KEYS = {"plain": "tw-benchmark-plain-0123456789abcdef", "bounded": "tw-benchmark-bounded-0123456789abcdef"}
STEPS = [10, 100, 1000]
ROUNDS = 3
SECONDS = 2.0


def config_for(engine: Server) -> dict[str, Any]:
    tenants: dict[str, Any] = {name: {"keys": [{"name": name, "secret": key}]} for name, key in KEYS.items()}
    tenants["bounded"]["per_task"] = {"steps": 10**9, "tool_calls": 10**9, "max_repeats": 3}
    return {
        "threads": 1,
        "upstreams": {"fake": {"url": f"http://127.0.0.1:{engine.port}/v1"}},
        "models": {"m": {"upstream": "fake", "tokenizer": "o200k_base", "price": {"input": 1, "output": 1}}},
        "tenants": tenants,
    }


def transcript(steps: int) -> bytes:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Find out why the build fails."}]
    for step in range(steps):
        function = {"name": "read_file", "arguments": json.dumps({"path": f"src/part_{step}.c"})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        result = f"int part_{step}(void) {{ return {step}; }}\n" * 10
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return json.dumps({"model": "m", "max_tokens": 1, "messages": messages}).encode()


def microseconds_each(server: Server, key: str, body: bytes) -> float:
    headers = {"Authorization": f"Bearer {key}", "session-id": "benchmark"}
    before, end, count = server.cpu_seconds(), time.monotonic() + SECONDS, 0
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        while time.monotonic() < end:
            connection.request("POST", "/v1/chat/completions", body, headers)
            answer = connection.getresponse()
            text = answer.read()
            if answer.status != 200:
                raise RuntimeError(text)
            count += 1
    return (server.cpu_seconds() - before) * 1e6 / count


def run() -> list[Row]:
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        fake_engine(Path(folder), "--tokens-per-second=0", "--context-window=10000000") as engine,
        gateway(Path(folder), config_for(engine)) as server,
    ):
        for steps in STEPS:
            body = transcript(steps)
            pairs = [[microseconds_each(server, key, body) for key in KEYS.values()] for _ in range(ROUNDS)]
            ratio = statistics.median(bounded / plain for plain, bounded in pairs)
            each = statistics.median(bounded for _, bounded in pairs)
            name = f"CPU with per_task over without, {steps} steps ({len(body) // 1024} KiB)"
            rows.append(Row(name, f"{ratio:.2f}x ({each:.0f} µs)", "", None))
    return rows
