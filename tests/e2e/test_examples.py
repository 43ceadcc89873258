"""Each policy in examples/policies does what its comments say. Only its addresses are changed."""

import re
from pathlib import Path

import pytest
import yaml

from tests.e2e.harness import ADMIN_TOKEN, UPSTREAM_KEY, run, saying, secret_of, tools, wait_until, words
from tests.e2e.harness.admin import Admin
from tests.e2e.harness.formats import message

EXAMPLES = Path(__file__).parents[2] / "examples" / "policies"


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("ADMIN_TOKEN", ADMIN_TOKEN)
    monkeypatch.setenv("CONTRACTS_KEY", secret_of("acme"))
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "VLLM_API_KEY"):
        monkeypatch.setenv(name, UPSTREAM_KEY)


def serve(rig, name, origins):
    def local(found):
        return origins[found[1]]

    config = yaml.safe_load(re.sub(r"https?://([\w.-]+)(:\d+)?", local, (EXAMPLES / name).read_text()))
    return rig.serve(
        config | {"listen": "127.0.0.1:0", "admin": {"listen": "127.0.0.1:0", "token": ADMIN_TOKEN}}
    )


def bearer(key):
    return {"Authorization": f"Bearer {key['secret']}"}


def sign_up(admin, tenant, tier):
    admin.ok("PUT", f"/tenants/{tenant}", {"tier": tier})
    return bearer(admin.key(tenant))


def charge(admin, tenant, dollars, **whose):
    adjustment = {"tenant": tenant, "kind": "charge", "amount_usd": dollars, "reason": "earlier use"}
    admin.ok("POST", "/adjustments", adjustment | whose | {"id": "-".join([tenant, *whose.values()])})


@pytest.mark.parametrize("file", sorted(EXAMPLES.iterdir()), ids=lambda file: file.name)
def test_an_example_has_no_warning(file):
    assert run("check", "--config", file).stderr == ""


def test_the_saas_caps_free_tenants_together_and_keeps_paid_ones_working(rig, engine):
    gateway = serve(rig, "saas.yaml", {"api.openai.com": engine.root})
    admin = Admin(gateway)
    free, paid = sign_up(admin, "hobbyist", "free"), sign_up(admin, "customer", "paid")
    gateway.chat(headers=free, model="small").ok()
    assert gateway.chat(headers=free, model="large").refusal == (403, "model_not_allowed")

    sign_up(admin, "all-the-others", "free")
    charge(admin, "all-the-others", "50")
    assert gateway.chat(headers=free, model="small").error["limit"]["scope"] == "tier"
    assert gateway.chat(headers=paid, model="large").ok().json["model"] == "gpt-4o"
    charge(admin, "customer", "18", model="large")
    assert gateway.chat(headers=paid, model="large").ok().json["model"] == "gpt-4o-mini"


def test_each_of_200_engineers_has_a_cap_and_so_has_the_team(rig, engine):
    gateway = serve(rig, "coding-agents.yaml", {"api.anthropic.com": engine.root})
    admin = Admin(gateway)
    keys = [bearer(admin.key("engineering", f"u{index}", user=f"u{index}")) for index in range(200)]

    def ask(key):
        return gateway.post("/v1/messages", message(model="claude-sonnet-4-5", max_tokens=32000), headers=key)

    assert {ask(key).status for key in keys} == {200}
    charge(admin, "engineering", "100", user="u0")
    assert ask(keys[0]).error["limit"] == {"scope": "user", "name": "u0", "meter": "spend", "period": "month"}
    ask(keys[1]).ok()
    charge(admin, "engineering", "14900")
    assert ask(keys[1]).error["limit"]["scope"] == "tenant"


def test_one_of_40_labs_can_fill_both_machines_and_the_rest_still_go_first(rig):
    engines = [rig.engine(slots=32, kv_tokens=327680) for _ in range(2)]
    gateway = serve(rig, "shared-gpus.yaml", {"gpu-1": engines[0].root, "gpu-2": engines[1].root})
    admin = Admin(gateway)
    busy, *others = (sign_up(admin, f"lab-{index}", "lab") for index in range(40))
    flood = [
        gateway.begin(headers=busy, model="llama", stream=True, fake={"stall_after": 1}) for _ in range(100)
    ]
    wait_until(lambda: all(engine.record()["stalled"] >= 24 for engine in engines), "both machines are busy")
    for lab in others:
        gateway.chat(headers=lab, model="llama").ok()
    assert gateway.metric("tokenweir_requests_waiting", tenant="lab-0") >= 36
    assert not any(call.answered and call.head().status != 200 for call in flood)


def test_the_long_context_customer_is_served_within_retry_and_tool_budgets(rig):
    engine, server = rig.engine(kv_tokens=1048576, context_window=262144), tools.ToolServer()
    try:
        gateway = serve(
            rig, "long-context.yaml", {"gpu": engine.root, "tools": server.url.removesuffix("/mcp")}
        )
        contract = {"model": "large", "messages": saying(words(150_000))}
        for _ in range(2):
            assert gateway.chat(**contract).ok().json["usage"]["prompt_tokens"] >= 150_000
        third = gateway.chat(headers={"x-tokenweir-max-wait-ms": 0}, **contract)
        assert (third.refusal, third.error["limit"]["meter"]) == (
            (429, "rate_limit_exceeded"),
            "input_tokens",
        )

        assert {gateway.chat(model="large", fake={"status": 500}).status for _ in range(3)} == {500}
        assert gateway.metric("tokenweir_retries_total") == 2

        runs = [tools.call(gateway, "run_code", headers={"x-tokenweir-task": "review"}) for _ in range(5)]
        assert tools.verdict_of(runs[-1]) == ("task_budget_exceeded", "not_run")
        assert server.runs["run_code"] == 4
    finally:
        server.close()
