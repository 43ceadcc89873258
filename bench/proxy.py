"""CPU time for a small request and for a streamed event, beside nginx as a plain proxy."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from bench.load import CHAT, SMALL, config_for, wrk, wrk_script
from bench.report import Row
from bench.servers import Server, fake_engine, gateway, nginx, scratch
from bench.turns import Costs, ratio_row, take_turns


@dataclass(frozen=True)
class Load:
    name: str
    target: float
    connections: int
    seconds: int
    fields: dict[str, Any]
    unit: str  # The field of the engine's record that counts the work.
    nginx_prefix: str


# Paced, so that each event is read and written alone, as a real engine's are.
PACED = {"max_tokens": 300, "stream": True, "fake": {"tokens_per_second": 100}}
REQUESTS = Load("small request", 1.25, 32, 2, SMALL, "completed", "")
EVENTS = Load("streamed event", 1.1, 200, 3, PACED, "output_tokens", "/streamed")


def send(load: Load, url: str, engine: Server, seconds: int) -> int:
    before: int = engine.get("/fake/record")[load.unit]
    wrk(url, wrk_script(load.fields), load.connections, seconds)
    after: int = engine.get("/fake/record")[load.unit]
    return after - before


def measure(load: Load, rounds: int, workers: int = 1, access_log: str = "off") -> list[Costs]:
    """The gateway's costs, then nginx's."""
    with (
        scratch() as folder,
        fake_engine(folder) as engine,
        nginx(folder, engine, workers) as plain,
        gateway(folder, config_for(engine, workers) | {"access_log": access_log}) as ours,
    ):
        urls = {ours: ours.url(CHAT), plain: plain.url(load.nginx_prefix + CHAT)}
        for url in urls.values():
            send(load, url, engine, 1)
        return take_turns(
            [(server, partial(send, load, url, engine, load.seconds)) for server, url in urls.items()], rounds
        )


def run() -> list[Row]:
    """nginx writes no access log, so the gateway writes none either."""
    rows = []
    for load in (REQUESTS, EVENTS):
        ours, plain = measure(load, rounds=5)
        rows.append(ratio_row(load.name, ours, plain, "nginx", load.target))
    return rows


def run_variants() -> list[Row]:
    variants = {
        "small request, access log on": measure(REQUESTS, rounds=3, access_log="access.log"),
        "small request, 2 workers": measure(REQUESTS, rounds=3, workers=2),
        "streamed event, 2 workers": measure(EVENTS, rounds=3, workers=2),
    }
    return [ratio_row(name, ours, plain, "nginx") for name, (ours, plain) in variants.items()]
