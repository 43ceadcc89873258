"""CPU time for a small request and for a streamed event, beside nginx as a plain proxy."""

import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.report import Row
from bench.servers import Server, fake_engine, gateway, nginx

KEY = "tw-benchmark-key-0123456789abcdef"
ROUNDS = 5
SECONDS = 3
PLENTY = 10**12


@dataclass(frozen=True)
class Load:
    name: str
    target: float
    connections: int
    fields: dict[str, Any]
    unit: str  # The field of the engine's record that counts the work.
    nginx_prefix: str


LOADS = [
    Load("small request", 1.6, 32, {"max_tokens": 16, "fake": {"tokens_per_second": 0}}, "completed", ""),
    # Paced, so that each event is read and written alone, as a real engine's are.
    Load(
        "streamed event",
        1.5,
        200,
        {"max_tokens": 300, "stream": True, "fake": {"tokens_per_second": 100}},
        "output_tokens",
        "/streamed",
    ),
]


def config_for(engine: Server, workers: int) -> dict[str, Any]:
    """Sixteen limits over every kind of scope, meter and shape, none of which the load reaches."""
    per_minute = f"{PLENTY}/min"
    return {
        "threads": workers,
        "upstreams": {
            "fake": {
                "url": f"http://127.0.0.1:{engine.port}/v1",
                "capacity": {"concurrency": 1000, "kv_tokens": 10_000_000},
                "limits": {"input_tokens": per_minute},
            }
        },
        "models": {
            "m": {
                "upstream": "fake",
                "tokenizer": "o200k_base",
                "price": {"input": 2.5, "output": 10},
                "limits": {"concurrency": 1000},
            }
        },
        "limits": {"spend": "$1000000/month"},
        "tiers": {
            "paid": {
                "pool": {"spend": "$100000/day"},
                "limits": {
                    "requests": per_minute,
                    "input_tokens": per_minute,
                    "output_tokens": per_minute,
                    "weighted_tokens": per_minute,
                    "tokens": {"quota": f"{PLENTY}/day"},
                    "concurrency": 1000,
                    "spend": ["$10000/day", "$100000/month"],
                },
                "by_model": {"m": {"spend": "$10000/day"}},
                "per_key": {"requests": per_minute},
                "per_user": {"spend": "$10000/month"},
                "per_ip": {"concurrency": 1000},
            }
        },
        "tenants": {"acme": {"tier": "paid", "keys": [{"name": "bench", "secret": KEY}]}},
    }


def wrk_script(load: Load) -> str:
    question = "Explain in one sentence why a weir keeps a river's level steady when the rain comes."
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": question}], **load.fields})
    return f"""
        wrk.method = "POST"
        wrk.headers["Authorization"] = "Bearer {KEY}"
        wrk.headers["Content-Type"] = "application/json"
        wrk.body = [==[{body}]==]
    """


def microseconds_each(proxy: Server, prefix: str, engine: Server, load: Load, script: Path) -> float:
    cpu_before, work_before = proxy.cpu_seconds(), engine.get("/fake/record")[load.unit]
    url = f"http://127.0.0.1:{proxy.port}{prefix}/v1/chat/completions"
    command = [
        "wrk",
        "-t1",
        f"-c{load.connections}",
        f"-d{SECONDS}s",
        "--timeout",
        "30s",
        "-s",
        str(script),
        url,
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"requests failed during the benchmark:\n{report}")
    time.sleep(0.5)  # Records that are written later are part of the cost.
    work: int = engine.get("/fake/record")[load.unit] - work_before
    return (proxy.cpu_seconds() - cpu_before) / work * 1e6


def compare(workers: int, access_log: str, folder: Path) -> list[Row]:
    """nginx writes no access log, so the targets are for the run in which the gateway writes none either."""
    logs = access_log != "off"
    rows = []
    with (
        fake_engine(folder) as engine,
        nginx(folder, engine, workers) as plain,
        gateway(folder, config_for(engine, workers) | {"access_log": access_log}) as ours,
    ):
        for load in LOADS[:1] if logs else LOADS:
            script = folder / "load.lua"
            script.write_text(wrk_script(load))
            rounds = [
                (
                    microseconds_each(ours, "", engine, load, script),
                    microseconds_each(plain, load.nginx_prefix, engine, load, script),
                )
                for _ in range(ROUNDS)
            ]
            ratios = sorted(own / other for own, other in rounds)
            ratio = statistics.median(ratios)
            own, other = (statistics.median(costs) for costs in zip(*rounds, strict=True))
            measured = (
                f"{ratio:.2f}x nginx ({ratios[0]:.2f}-{ratios[-1]:.2f}; {own:.1f} us against {other:.1f})"
            )
            target, met = (
                (f"<= {load.target}x", ratio <= load.target) if workers == 1 and not logs else ("", None)
            )
            name = f"{load.name}, {workers} worker{'s' * (workers > 1)}{', access log on' * logs}"
            rows.append(Row(name, measured, target, met))
    return rows


def run() -> list[Row]:
    rows = []
    for workers, access_log in [(1, "off"), (1, "access.log"), (2, "off")]:
        with tempfile.TemporaryDirectory(prefix="tokenweir-bench-") as folder:
            rows += compare(workers, access_log, Path(folder))
    return rows
