"""CPU time for a small request when the traffic is spread over 100,000 tenants, beside 10."""

from pathlib import Path
from typing import Any

from bench.load import CHAT, KEY, SMALL, chat, config_for, paying_tenant, wrk
from bench.report import Row
from bench.servers import Server, admin, fake_engine, gateway, scratch
from bench.turns import ratio_row, take_turns

FEW, MANY = 10, 100_000
TARGET = 1.2
ROUNDS = 5
SECONDS = 2
CONNECTIONS = 32
# It shares no factor with either count, so every tenant has its turn, but not in the order of the file.
STRIDE = 7919


def config_with(tenants: int, engine: Server) -> dict[str, Any]:
    listed = {f"t{number}": paying_tenant(f"{KEY}-{number}") for number in range(tenants)}
    return config_for(engine, 1) | {"tenants": listed}


class Crowd:
    """Sends each request as another tenant."""

    def __init__(self, server: Server, tenants: int) -> None:
        self._server, self._tenants = server, tenants
        self._answered = 0

    def send(self) -> int:
        script = f"""
            wrk.method = "POST"
            wrk.headers["Content-Type"] = "application/json"
            wrk.body = [==[{chat(SMALL)}]==]
            local sent = {self._answered}
            function request()
              sent = sent + 1
              wrk.headers["Authorization"] = "Bearer {KEY}-" .. sent * {STRIDE} % {self._tenants}
              return wrk.format()
            end
        """
        answered = wrk(self._server.url(CHAT), script, CONNECTIONS, SECONDS)
        self._answered += answered
        return answered

    def warm_up(self) -> None:
        """A tenant's first request makes its counters, which is no part of the steady cost."""
        while self._answered < self._tenants:
            if not self.send():
                raise RuntimeError("no request was answered")


def tenants_served(folder: Path) -> int:
    return len(admin(folder, "GET", f"/usage?group_by=tenant&limit={MANY}")["groups"])


def run() -> list[Row]:
    with (
        scratch() as folder,
        fake_engine(folder) as engine,
        gateway(folder / "many", config_with(MANY, engine)) as large,
        gateway(folder / "few", config_with(FEW, engine)) as small,
    ):
        crowds = {large: Crowd(large, MANY), small: Crowd(small, FEW)}
        for crowd in crowds.values():
            crowd.warm_up()
        many, few = take_turns([(server, crowd.send) for server, crowd in crowds.items()], ROUNDS)
        mebibytes = large.resident_kib() // 1024
        # wrk asks for one request that it never sends, and leaves a few unanswered when its time is up.
        if (served := tenants_served(folder / "many")) < 0.99 * MANY:
            raise RuntimeError(f"the usage records name only {served} tenants")
    return [
        ratio_row(f"small request, {MANY:,} tenants", many, few, f"{FEW} tenants", TARGET),
        Row(f"resident memory with {MANY:,} busy tenants", f"{mebibytes} MiB", "", None),
    ]
