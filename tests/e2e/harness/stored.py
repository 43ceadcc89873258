"""A gateway's state with something of every kind in it, and data folders kept as SQL text.

A release that changes a stored format adds its own folder, and never changes an older one:
`python -m tests.e2e.harness.stored tests/e2e/stored/NAME`.
"""

import json
import re
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from .calls import Call, Reply, http_request, saying
from .formats import RESPONSES, response, response_answer
from .gateway import Gateway
from .mock import Exchange, Mock, answer
from .policy import ADMIN_TOKEN, Settings, secret_of
from .rig import Rig
from .tools import call, result_for, text_of, tool_policy

Facts = dict[str, Any]

OPERATION = {"Idempotency-Key": "operation-1"}
ORDER = {"Idempotency-Key": "order-1"}
BROUGHT = {"id": "brought", "tenant": "acme", "kind": "charge", "amount_usd": "0.25", "reason": "moved"}
TOTALS = ["usage", "usage?group_by=day,tenant,key,model,tool", "usage?group_by=hour,user,task,limit_name"]
DAY = 86_400_000_000
TIMES = {
    f"{name}_us"
    for name in ("time", "hour", "start", "first", "last", "records_from", "hours_from", "expires")
}
UPSTREAM = "UPSTREAM-ADDRESS"


def upstream(exchange: Exchange) -> None:
    if "/responses" in exchange.path:
        exchange.respond(response_answer())
    else:
        exchange.respond(result_for(exchange) if "jsonrpc" in exchange.json else answer())


def stored_policy(url: str, **top: object) -> Settings:
    """Nothing in it depends on the date."""
    acme = {"limits": {"spend": "$1/total"}, "cache": {"exact": {"ttl": "30d"}}}
    tenants = {"once": {"limits": {"requests": "1/total"}}, "barred": {}, "risky": {}, "other": {}}
    top = {"tenants": tenants} | top
    return tool_policy(url, {"write": {"price_per_call": 0.01}}, acme, **top)


def data_dir(config_file: Path) -> Path:
    return config_file.with_name("tokenweir-data")


def manage(gateway: Gateway, method: str, path: str, body: object = None) -> Reply:
    request = http_request(method, f"/admin/v1/{path}", {"Authorization": f"Bearer {ADMIN_TOKEN}"}, body)
    reply = Call(gateway.admin_url, request).reply()
    assert reply.status < 300, reply.body
    return reply


def fill(gateway: Gateway) -> Facts:
    manage(gateway, "PUT", "tenants/made", {"limits": {"spend": "$2/total"}})
    kept, revoked = (manage(gateway, "POST", "keys", {"tenant": "made", "name": name}).json for name in "ab")
    manage(gateway, "DELETE", f"keys/{revoked['id']}")
    manage(gateway, "POST", "blocks", {"tenant": "barred", "reason": "unpaid"})
    manage(gateway, "PUT", "risk/risky/override", {"response": "block", "reason": "a stolen key"})
    manage(gateway, "POST", "adjustments", BROUGHT | {"time": "1999-02-03T04:05:06Z"})
    manage(gateway, "POST", "adjustments", BROUGHT | {"id": "prepaid", "kind": "top_up"})
    gateway.chat(headers=ORDER | {"x-tokenweir-task": "job/step"}, user="ann").ok()
    for _ in range(2):
        gateway.chat(temperature=0, messages=saying("again")).ok()
    assert [gateway.chat("once").status for _ in range(2)] == [200, 429]
    gateway.post(RESPONSES, response()).ok()
    text_of(call(gateway, "write", {}, OPERATION))
    gateway.usage_at_rest(requests=6, refused=1)
    return {
        "answers": {path: manage(gateway, "GET", path).json for path in [*TOTALS, "audit"]},
        "spent": gateway.counter("spend")["used"],
        "secrets": {"kept": kept["secret"], "revoked": revoked["secret"]},
    }


def assert_includes(actual: Any, expected: Any) -> None:
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_includes(actual[name], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_includes(*pair)
    else:
        assert actual == expected


def check(gateway: Gateway, mock: Mock, facts: Facts) -> None:
    """The first version had only counters, usage and responses, and so has no `secrets`."""
    for path, expected in facts["answers"].items():
        assert_includes(manage(gateway, "GET", path).json, expected)
    assert gateway.counter("spend")["used"] == facts["spent"]
    assert gateway.chat("once").refusal == (429, "insufficient_quota")
    assert gateway.get(f"{RESPONSES}/resp_1", "other").refusal == (404, "not_found")
    gateway.get(f"{RESPONSES}/resp_1").ok()
    if "secrets" not in facts:
        return

    calls = len(mock.exchanges)
    assert (
        gateway.chat(headers=ORDER | {"x-tokenweir-task": "job/step"}, user="ann")
        .ok()
        .headers["idempotent-replayed"]
    )
    assert gateway.chat(temperature=0, messages=saying("again")).headers["x-tokenweir-cache"] == "hit"
    assert text_of(call(gateway, "write", {}, OPERATION)) == "done"
    assert len(mock.exchanges) == calls
    manage(gateway, "POST", "adjustments", BROUGHT | {"time": "1999-02-03T04:05:06Z"})
    assert (gateway.counter("spend")["used"], gateway.counter("spend")["limit"]) == (
        facts["spent"],
        "1.250000000",
    )
    secrets = [*facts["secrets"].values(), secret_of("barred"), secret_of("risky")]
    assert [gateway.chat(headers={"Authorization": f"Bearer {each}"}).status for each in secrets] == [
        200,
        401,
        403,
        403,
    ]


def restore(fixture: Path, folder: Path, url: str) -> Facts:
    """Usage is moved to about yesterday, so that no more of it rolls up; what expires gets its time back."""
    facts = json.loads((fixture / "facts.json").read_text())
    age = time.time_ns() // 1000 - facts["saved_us"]
    days = age // DAY - 1
    shifts = {"usage": days * DAY, "responses": age, "items": age}
    folder.mkdir()
    for dump in fixture.glob("*.sql"):
        with closing(sqlite3.connect(folder / f"{dump.stem}.db", isolation_level=None)) as database:
            database.executescript(dump.read_text().replace(UPSTREAM, url))
            columns = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c"
            for table, column in database.execute(columns).fetchall():
                if column in TIMES and (shift := shifts.get(table.split("_")[0])):
                    database.execute(f"UPDATE {table} SET {column} = {column} + {shift}")

    def moved(day: re.Match[str]) -> str:
        return str(date.fromisoformat(day[0]) + timedelta(days))

    for path in facts["answers"].keys() - {"audit"}:
        text = json.dumps(facts["answers"][path])
        facts["answers"][path] = json.loads(re.sub(r"\d{4}-\d\d-\d\d", moved, text))
    return facts


def save(fixture: Path) -> None:
    fixture.mkdir()
    with tempfile.TemporaryDirectory() as scratch, closing(Rig(Path(scratch))) as rig:
        url = rig.mock(upstream).url
        gateway = rig.serve(stored_policy(url, records={"max_count": 5}))
        facts = fill(gateway)
        gateway.restart()
        facts["answers"] |= {path: manage(gateway, "GET", path).json for path in [*TOTALS, "records"]}
        gateway.process.stop()
        (fixture / "facts.json").write_text(json.dumps(facts | {"saved_us": time.time_ns() // 1000}) + "\n")
        for file in data_dir(gateway.file).glob("*.db"):
            with closing(sqlite3.connect(file)) as database:
                lines = [
                    f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
                    for name in ("application_id", "user_version")
                ]
                dump = "\n".join([*lines, *database.iterdump(), ""])
            (fixture / f"{file.stem}.sql").write_text(dump.replace(url, UPSTREAM))


if __name__ == "__main__":
    save(Path(sys.argv[1]))
