"""What the dashboard is served from, and the routes that exist for its sake."""

import re
from pathlib import Path

import pytest

from tests.e2e.harness import ADMIN_TOKEN, Call, Engine, Gateway, Reply, Rig, http_request, micro_usd, run

PAGE = Path(__file__).parents[2] / "dashboard"


@pytest.fixture(params=["one node", "shared store"])
def store(request: pytest.FixtureRequest, rig: Rig) -> dict[str, str] | None:
    return {"url": rig.stores.server().url, "timeout": "10s"} if request.param == "shared store" else None


def without_token(gateway: Gateway, path: str) -> Reply:
    return Call(gateway.admin_url, http_request("GET", path, {})).reply()


def caps(gateway: Gateway, path: str = "") -> list[tuple[str, str, str]]:
    listed = gateway.admin(f"/admin/v1/caps{path}").ok().json["caps"]
    return [(cap["scope"], cap["name"], cap["meter"]) for cap in listed]


def test_the_page_needs_no_token_and_its_data_does(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine)
    index = without_token(gateway, "/").ok()
    assert index.body == (PAGE / "index.html").read_bytes()
    assert "default-src 'none'" in index.headers["content-security-policy"]
    assert "unsafe" not in index.headers["content-security-policy"]
    assert b"Chart.js v3." in without_token(gateway, "/dashboard/chart.min.js").ok().body
    for suffix, media_type in ((".js", "text/javascript"), (".css", "text/css"), (".svg", "image/svg+xml")):
        for file in PAGE.rglob(f"*{suffix}"):
            served = without_token(gateway, f"/{file.relative_to(PAGE.parent)}").ok()
            assert (served.headers.get_content_type(), served.body) == (media_type, file.read_bytes())
    for path in ("/admin/v1/live", "/admin/v1/caps", "/admin/v1/caps/acme", "/dashboard/tsconfig.json"):
        assert without_token(gateway, path).status == 401
    assert gateway.get("/").status == 404


@pytest.mark.parametrize("framing", [{"Content-Length": 100}, {"Transfer-Encoding": "chunked"}])
def test_no_body_is_read_from_a_caller_with_no_token(rig: Rig, engine: Engine, framing):
    reply = Call(rig.gateway(engine).admin_url, http_request("GET", "/", framing)).reply()
    assert reply.refusal == (400, "invalid_request")


def test_live_shows_who_runs_and_waits_and_where(store, rig: Rig, engine: Engine):
    gateway = rig.gateway(
        engine,
        store=store,
        upstream={"capacity": {"concurrency": 2, "kv_tokens": 50000}},
        tenants={"busy": {"queue": {"wait": "2min"}}, "idle": {}},
        admin={"listen": "127.0.0.1:0", "token": ADMIN_TOKEN, "read_token": "read-0123456789abcdef"},
    )
    gateway.stall("acme", max_tokens=100)
    gateway.stall("busy", max_tokens=100)
    for _ in range(3):
        gateway.begin("busy")
    gateway.wait_for_queue(3)

    live = gateway.admin("/admin/v1/live").ok().json
    assert live["tenants"] == [
        {"tenant": "busy", "in_flight": 1, "waiting": 3},
        {"tenant": "acme", "in_flight": 1, "waiting": 0},
    ]
    assert (live["in_flight"], live["waiting"], live["active_tenants"]) == (2, 3, 2)
    assert live["held_usd"] == gateway.usage()["held_usd"]
    (replica,) = live["replicas"]
    assert (replica["upstream"], replica["running"], replica["slots"]) == ("up", 2, 2)
    assert 200 < replica["kv_reserved"] < replica["kv_tokens"] == 50000
    assert (live["may_change"], live["shared_store"]) == (True, store is not None)
    reader = http_request("GET", "/admin/v1/live", {"Authorization": "Bearer read-0123456789abcdef"})
    assert Call(gateway.admin_url, reader).reply().json["may_change"] is False


def test_caps_are_listed_fullest_first_whether_used_or_not(store, rig: Rig, engine: Engine):
    gateway = rig.gateway(
        engine,
        store=store,
        limits={"spend": "$100/month", "requests": "1000/s"},
        tiers={"free": {"pool": {"spend": "$10/day"}}},
        model={"limits": {"spend": "$1000/week"}},
        acme={
            "tier": "free",
            "limits": {"spend": "$1/day", "concurrency": 4},
            "per_user": {"spend": "$0.10/day"},
        },
        tenants={"unused": {"limits": {"spend": {"quota": "$5/total", "mode": "shadow"}}}},
    )
    gateway.chat(user="ann", max_tokens=50).ok()
    cost = gateway.usage_at_rest(requests=1)["cost_usd"]

    shared = [("tier", "free", "spend"), ("global", "", "spend"), ("model", "m", "spend")]
    assert caps(gateway) == shared
    named = caps(gateway, "?tenant=unused&tenant=acme&tenant=nobody")
    assert named == [("tenant", "acme", "spend"), *shared, ("tenant", "unused", "spend")]
    own = [("user", "ann", "spend"), ("tenant", "acme", "spend"), ("tenant", "acme", "concurrency")]
    assert caps(gateway, "/acme") == own
    assert caps(gateway, "/nobody") == []

    daily = gateway.admin("/admin/v1/caps/acme").json["caps"][1]
    assert (daily["used"], micro_usd(daily["limit"]), daily["mode"]) == (cost, 1_000_000, "enforce")
    assert daily["starts_at"] == gateway.record()["time"][:10] + "T00:00:00Z" < daily["resets_at"]
    (total,) = gateway.admin("/admin/v1/caps/unused").json["caps"]
    assert (total["mode"], "resets_at" in total) == ("shadow", False)


def test_answers_and_questions_are_bounded(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"spend": "$1000/day"}, "per_user": {"spend": "$1/day"}})
    for user in range(110):
        gateway.chat(user=f"user-{user}", max_tokens=5 + user // 100).ok()
    gateway.usage_at_rest(requests=110)
    listing = gateway.admin("/admin/v1/caps/acme").ok().json
    assert (len(listing["caps"]), listing["total"]) == (100, 111)
    assert {cap["name"] for cap in listing["caps"][:10]} == {f"user-{user}" for user in range(100, 110)}
    assert listing["caps"][-1]["scope"] == "tenant"

    too_many = "&".join(f"tenant=t{number}" for number in range(51))
    for target in (f"caps?{too_many}", "caps?user=ann", "caps/acme?limit=1", "live?tenant=acme"):
        assert gateway.admin(f"/admin/v1/{target}").refusal == (400, "invalid_request")


def test_the_demos_flooder_waits_and_its_quiet_tenant_does_not():
    shown = run("demo", "--once").stdout
    pattern = r"(\w+) +\d+ answered, +(\d+) refused, longest wait (\d+) ms"
    seen = {name: (int(refused), int(wait)) for name, refused, wait in re.findall(pattern, shown)}
    assert seen["quiet"] == (0, 0)
    assert min(seen["flooder"]) > 0
