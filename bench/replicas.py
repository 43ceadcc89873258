"""CPU time for a request with the ledger in Redis, gateway and store together, beside a single node."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.crowd import Crowd, numbered_tenants
from bench.load import config_for
from bench.report import Row
from bench.servers import Server, fake_engine, gateway, running, scratch
from bench.turns import Costs, ratio_row, take_turns

ROUNDS = 3
TARGET = 3.0
# With so many tenants, hardly any two requests share a script call.
FEW, MANY = 1_000, 100_000
GROWTH_TARGET = 1.2


@contextmanager
def redis(folder: Path) -> Iterator[Server]:
    folder.mkdir()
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
    config = config_for(engine, 1)
    if not every_limit:
        limits = config["tiers"]["paid"]["limits"]
        usual = {meter: limits[meter] for meter in ("requests", "output_tokens")}
        config["tiers"]["paid"] = {"limits": usual | {"spend": "$100000/month"}}
    config["tenants"] = numbered_tenants(tenants)
    return config


def compare(populations: list[int], every_limit: bool) -> tuple[list[Row], list[Costs]]:
    """For each number of tenants a row, and the cost of gateway and store together."""
    with scratch() as folder, ExitStack() as servers:
        engine = servers.enter_context(fake_engine(folder))
        stores, subjects = [], []
        for tenants in populations:
            config = config_with(tenants, engine, every_limit)
            store = servers.enter_context(redis(folder / f"store-{tenants}"))
            shared = {"store": {"url": f"redis://127.0.0.1:{store.port}", "timeout": "10s"}}
            alone = servers.enter_context(gateway(folder / f"alone-{tenants}", config))
            replica = servers.enter_context(gateway(folder / f"replica-{tenants}", config | shared))
            stores.append(store)
            for server in (alone, replace(replica, helpers=(store.pid,))):
                crowd = Crowd(server, tenants)
                crowd.warm_up()
                subjects.append((server, crowd.send))
        before = [store.cpu_seconds() for store in stores]
        costs = take_turns(subjects, ROUNDS)
        in_stores = [store.cpu_seconds() - then for store, then in zip(stores, before, strict=True)]

    rows = []
    for tenants, one, both, seconds in zip(populations, costs[::2], costs[1::2], in_stores, strict=True):
        name = f"{tenants:,} tenant{'s' * (tenants > 1)}, {16 if every_limit else 6} limits"
        stored = seconds / sum(both.units) * 1e6
        parts = f"gateway {both.microseconds_each - stored:.1f} us, store {stored:.1f} us"
        rows += [ratio_row(name, both, one, "one node", TARGET), Row("  of which", parts, "", None)]
    return rows, costs[1::2]


def run() -> list[Row]:
    every_limit, _ = compare([1, FEW], every_limit=True)
    usual, (few, many) = compare([FEW, MANY], every_limit=False)
    return [*every_limit, *usual, ratio_row(f"{MANY:,} tenants", many, few, f"{FEW:,}", GROWTH_TARGET)]
