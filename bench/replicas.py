"""CPU time for a request with the ledger in Redis, gateway and store together, beside a single node."""

import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.proxy import KEY, LOADS, config_for
from bench.report import Row
from bench.servers import Server, fake_engine, gateway, running

ROUNDS = 3
SECONDS = 3
TARGET = 3.0
# With so many tenants, hardly any two requests share a script call.
FEW, MANY = 1_000, 100_000
GROWTH_TARGET = 1.2
WARM_UP_SECONDS = 600  # At most.


@contextmanager
def redis(folder: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = os.environ.get("TOKENWEIR_REDIS_SERVER", "redis-server")
    command = [program, "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", str(folder)]
    log = folder / "redis.log"
    with running(command, log) as process:
        deadline = time.monotonic() + 30
        while "Ready to accept" not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{program} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield Server(process.pid, port)


def config_with(tenants: int, engine: Server, every_limit: bool) -> dict[str, Any]:
    config = config_for(engine, 1) | {"access_log": "off"}
    if not every_limit:
        limits = config["tiers"]["paid"]["limits"]
        usual = {
            "requests": limits["requests"],
            "output_tokens": limits["output_tokens"],
            "spend": "$100000/month",
        }
        config["tiers"]["paid"] = {"limits": usual}
    config["tenants"] = {
        f"t{number}": {"tier": "paid", "keys": [{"name": "bench", "secret": f"{KEY}-{number}"}]}
        for number in range(tenants)
    }
    return config


def wrk_script(tenants: int) -> str:
    """Takes the tenants in turn, from the one that its argument names."""
    body = json.dumps(
        {"model": "m", "messages": [{"role": "user", "content": "What is a weir?"}], **LOADS[0].fields}
    )
    return f"""
        local number = 0
        function init(arguments) number = tonumber(arguments[1]) end
        function request()
          number = (number + 1) % {tenants}
          local headers = {{Authorization = "Bearer {KEY}-" .. number, ["Content-Type"] = "application/json"}}
          return wrk.format("POST", nil, headers, [==[{body}]==])
        end
    """


class Subject:
    """A gateway, and its store if it has one."""

    def __init__(self, servers: list[Server], engine: Server, script: Path) -> None:
        self._servers, self._engine, self._script = servers, engine, script
        self.served = 0

    def microseconds_each(self) -> list[float]:
        """Of each server."""
        before = [server.cpu_seconds() for server in self._servers]
        completed = self._engine.get("/fake/record")["completed"]
        url = f"http://127.0.0.1:{self._servers[0].port}/v1/chat/completions"
        load = ["wrk", "-t1", "-c32", f"-d{SECONDS}s", "--timeout", "30s", "-s", str(self._script), url]
        report = subprocess.run(
            [*load, "--", str(self.served)], capture_output=True, text=True, check=True
        ).stdout
        if "Non-2xx" in report or "Socket errors" in report:
            raise RuntimeError(f"requests failed during the benchmark:\n{report}")
        time.sleep(1.5)  # What is written or sent later is part of the cost.
        work = self._engine.get("/fake/record")["completed"] - completed
        self.served += work
        return [
            (server.cpu_seconds() - then) / work * 1e6
            for server, then in zip(self._servers, before, strict=True)
        ]

    def warm_up(self, tenants: int) -> None:
        deadline = time.monotonic() + WARM_UP_SECONDS
        while self.served < tenants:
            if time.monotonic() > deadline:
                raise RuntimeError(f"only {self.served} of {tenants} tenants were served in time")
            self.microseconds_each()


def compare(tenants: int, every_limit: bool, folder: Path) -> tuple[Row, float]:
    """With the CPU time of gateway and store together."""
    script = folder / "load.lua"
    script.write_text(wrk_script(tenants))
    for name in ("alone", "replica"):
        (folder / name).mkdir()
    with fake_engine(folder) as engine, redis(folder) as store:
        config = config_with(tenants, engine, every_limit)
        shared = {"store": {"url": f"redis://127.0.0.1:{store.port}", "timeout": "10s"}}
        with (
            gateway(folder / "alone", config) as alone,
            gateway(folder / "replica", config | shared) as replica,
        ):
            single, replicated = Subject([alone], engine, script), Subject([replica, store], engine, script)
            single.warm_up(tenants)
            replicated.warm_up(tenants)
            rounds = [single.microseconds_each() + replicated.microseconds_each() for _ in range(ROUNDS)]
    ratios = sorted((own + stored) / one for one, own, stored in rounds)
    ratio = statistics.median(ratios)
    one, own, stored = (statistics.median(costs) for costs in zip(*rounds, strict=True))
    measured = (
        f"{ratio:.2f}x one node ({ratios[0]:.2f}-{ratios[-1]:.2f}; "
        f"gateway {own:.0f} us + store {stored:.0f} against {one:.0f})"
    )
    name = f"{tenants:,} tenant{'s' * (tenants > 1)}, {16 if every_limit else 6} limits"
    return Row(name, measured, f"<= {TARGET}x", ratio <= TARGET), own + stored


def run() -> list[Row]:
    rows, costs = [], {}
    for tenants, every_limit in [(1, True), (FEW, True), (1, False), (FEW, False), (MANY, False)]:
        with tempfile.TemporaryDirectory(prefix="tokenweir-bench-") as folder:
            row, costs[tenants, every_limit] = compare(tenants, every_limit, Path(folder))
        rows.append(row)
    growth = costs[MANY, False] / costs[FEW, False]
    name = f"{MANY:,} tenants against {FEW:,}"
    return [*rows, Row(name, f"{growth:.2f}x", f"<= {GROWTH_TARGET}x", growth <= GROWTH_TARGET)]
