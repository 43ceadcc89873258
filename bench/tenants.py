"""How long 100,000 tenants take to load, from the file and from the journal, and what a change costs."""

import json
import re
import statistics
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

from bench import servers
from bench.report import Row

TOKEN = "bench-admin-token"
BATCH = 1000
MOST_SECONDS = 10
CONFIG = {
    "admin": {"listen": "127.0.0.1:0", "token": TOKEN},
    "upstreams": {"up": {"url": "http://127.0.0.1:1/v1"}},
    "models": {"m": {"upstream": "up", "price": {"input": 2, "output": 8}}},
    "tiers": {"paid": {"limits": {"requests": "600/min", "tokens": "1M/hour", "spend": "$1000/month"}}},
}


def tenants(first: int, count: int) -> dict[str, Any]:
    """Each has a tier, a limit of its own and a key."""
    return {
        f"tenant-{n}": {
            "tier": "paid",
            "limits": {"spend": "$50/day"},
            "keys": [{"name": "app", "sha256": f"{n:064x}"}],
        }
        for n in range(first, first + count)
    }


def admin(folder: Path, method: str, path: str, body: object = None) -> Any:
    deadline = time.monotonic() + 30
    while not (found := re.search(r"admin on (http://\S+)\s", (folder / "gateway.log").read_text())):
        if time.monotonic() > deadline:
            raise RuntimeError("the admin port did not open")
        time.sleep(0.02)
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        f"{found[1]}/admin/v1{path}", data, {"Authorization": f"Bearer {TOKEN}"}, method=method
    )
    with urllib.request.urlopen(request, timeout=60) as answer:
        return json.load(answer)


def change_seconds(folder: Path) -> float:
    times = []
    for weight in range(1, 102):
        began = time.perf_counter()
        admin(folder, "PATCH", "/tenants/tenant-0", {"weight": weight})
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def start(name: str, folder: Path, config: dict[str, Any], count: int) -> Row:
    began = time.perf_counter()
    with servers.gateway(folder, config) as gateway:
        seconds = time.perf_counter() - began
        status = Path(f"/proc/{gateway.pid}/status").read_text()
        mebibytes = int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) // 1024
        if admin(folder, "GET", "/tenants?tier=paid&limit=1")["total"] != count:
            raise RuntimeError("some tenants did not load")
    return Row(
        f"start with {count:,} tenants in the {name}",
        f"{seconds:.1f} s, {mebibytes} MiB",
        f"< {MOST_SECONDS} s",
        seconds < MOST_SECONDS,
    )


def run(count: int = 100_000) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        rows = [start("file", Path(name), CONFIG | {"tenants": tenants(0, count)}, count)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with servers.gateway(folder, CONFIG):
            admin(folder, "PUT", "/tenants", {"tenants": tenants(0, 1)})
            alone = change_seconds(folder)
            began = time.perf_counter()
            for first in range(0, count, BATCH):
                admin(folder, "PUT", "/tenants", {"tenants": tenants(first, BATCH)})
            imported = time.perf_counter() - began
            ratio = change_seconds(folder) / alone
        return [
            *rows,
            start("journal", folder, CONFIG, count),
            Row(f"import {count:,} tenants", f"{imported:.1f} s", "", None),
            Row(f"one change among {count:,}, against one alone", f"{ratio:.2f}x", "< 2x", ratio < 2),
        ]
