"""CPU time for a hit of the exact cache and for an SDK's request, beside a plain proxied request."""

import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.proxy import KEY, ROUNDS, SECONDS, Load, config_for, wrk_script
from bench.report import Row
from bench.servers import Server, fake_engine, gateway

CACHED_KEY = "tw-benchmark-cached-0123456789abcdef"
FIELDS = {"max_tokens": 16, "temperature": 0, "fake": {"tokens_per_second": 0}}
PROXIED = wrk_script(Load("small request", 0, 0, FIELDS, "", ""))
HIT = PROXIED.replace(KEY, CACHED_KEY)
FROM_SDK = PROXIED + 'wrk.headers["x-stainless-retry-count"] = "0"'


def microseconds_each(ours: Server, engine: Server, script: str, folder: Path) -> float:
    (folder / "load.lua").write_text(script)
    cpu_before, calls_before = ours.cpu_seconds(), engine.get("/fake/record")["received"]
    url = f"http://127.0.0.1:{ours.port}/v1/chat/completions"
    command = ["wrk", "-t1", "-c32", f"-d{SECONDS}s", "--timeout", "30s", "-s", str(folder / "load.lua"), url]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    counted = re.search(r"(\d+) requests in", report)
    if not counted or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"requests failed during the benchmark:\n{report}")
    time.sleep(0.5)  # Records that are written later are part of the cost.
    requests, calls = int(counted[1]), engine.get("/fake/record")["received"] - calls_before
    if calls > 1 if script == HIT else calls < requests:
        raise RuntimeError(f"{requests} requests made {calls} upstream calls")
    return (ours.cpu_seconds() - cpu_before) / requests * 1e6


def beside(name: str, costs: list[float], proxied: list[float], must_be_cheaper: bool) -> Row:
    ratios = sorted(own / other for own, other in zip(costs, proxied, strict=True))
    ratio = statistics.median(ratios)
    measured = (
        f"{ratio:.2f}x a proxied request ({ratios[0]:.2f}-{ratios[-1]:.2f}; "
        f"{statistics.median(costs):.1f} us against {statistics.median(proxied):.1f})"
    )
    return Row(name, measured, "< 1x", ratio < 1) if must_be_cheaper else Row(name, measured, "", None)


def run() -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="tokenweir-bench-") as name, fake_engine(Path(name)) as engine:
        folder = Path(name)
        config = config_for(engine, 1)
        config["access_log"] = "off"
        cached = {"name": "cached", "secret": CACHED_KEY, "cache": {"exact": {"ttl": "1h"}}}
        config["tenants"]["acme"]["keys"].append(cached)
        with gateway(folder, config) as ours:
            rounds = [
                [microseconds_each(ours, engine, script, folder) for script in (PROXIED, HIT, FROM_SDK)]
                for _ in range(ROUNDS)
            ]
    proxied, hits, from_sdk = map(list, zip(*rounds, strict=True))
    return [
        beside("exact hit", hits, proxied, True),
        beside("an SDK's request, kept for its retry", from_sdk, proxied, False),
    ]
