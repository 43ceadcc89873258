"""What an operator changes on one replica holds on all of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.harness import wait_until
from tests.e2e.harness.admin import Admin


@pytest.fixture
def store(rig):
    return {"url": rig.stores.server().url, "timeout": "20s"}


def replica(rig, engine, store):
    gateway = rig.gateway(engine, store=store, threads=1)
    wait_until(lambda: gateway.get("/readyz").status == 200, "it is ready")
    return Admin(gateway)


def test_changes_reach_every_replica_and_one_that_starts_later(store, rig, engine):
    first, second = (replica(rig, engine, store) for _ in range(2))
    first.ok("PUT", "/tenants/new", {"limits": {"spend": "$1/total"}})
    key = second.key("new")
    caller = {"headers": {"Authorization": f"Bearer {key['secret']}"}, "max_tokens": 20}
    first.gateway.chat_until(200, **caller)
    block = first.ok("POST", "/blocks", {"tenant": "new", "reason": "why"})
    second.gateway.chat_until(403, **caller)
    late = replica(rig, engine, store)
    assert late.gateway.chat(**caller).status == 403
    late.ok("DELETE", f"/blocks/{block['id']}")
    first.gateway.chat_until(200, **caller)
    first.ok("DELETE", f"/keys/{key['id']}")
    for admin in (second, late):
        admin.gateway.chat_until(401, **caller)


def test_a_change_that_races_on_two_replicas_is_made_once(store, rig, engine):
    admins = [replica(rig, engine, store) for _ in range(2)]
    admins[0].ok("PATCH", "/tenants/acme", {"limits": {"spend": "$100/total"}})

    def race(path, body):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda admin: admin.call("POST", path, body), admins))

    for turn in range(10):
        made = race("/keys", {"tenant": "acme", "name": f"key-{turn}"})
        assert sorted(reply.status for reply in made) == [200, 409]
        charge = {"id": str(turn), "tenant": "acme", "kind": "charge", "amount_usd": "1", "reason": "why"}
        assert sorted(reply.ok().json["replayed"] for reply in race("/adjustments", charge)) == [False, True]
    for admin in admins:
        assert admin.get("/tenants/acme")["counters"][0]["used"] == "10.000000000"
