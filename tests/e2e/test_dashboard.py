"""The dashboard in a real browser. After each test, no request may have left the admin port."""

import re
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, expect

from tests.e2e.harness import (
    ADMIN_TOKEN,
    CHAT,
    Call,
    Engine,
    Rig,
    answer,
    chat,
    http_request,
    policy,
    saying,
    secret_of,
)
from tests.e2e.harness.browser import Tab, chromium
from tests.e2e.harness.tools import begin_call, pending, serving, text_of, tool_policy

pytestmark = pytest.mark.xdist_group("browser")

LISTS = "overview traffic spend refusals tenants requests tasks approvals risk keys audit"
READ_TOKEN = "confidential+read/0123456789abcdef="
ADMIN = {"listen": "127.0.0.1:0", "token": ADMIN_TOKEN, "read_token": READ_TOKEN}
MARKUP = '<b id="injected">a&amp;\'/?#%41</b>'


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser: Browser, rig: Rig) -> Iterator[Tab]:
    tab = Tab(browser)
    yield tab
    tab.check_and_close()


def test_the_demos_link_shows_the_flood_held_and_outlasts_the_gateway(rig: Rig, tab: Tab):
    demo = rig.spawn("demo")
    admin_url, token = demo.wait_for(r"(http://\S+)/#token=(\S+)\n").groups()
    tab.open(admin_url, token)
    assert token not in tab.page.url
    assert token.encode() not in b"".join(demo.stderr)

    queues = tab.card("Queues")
    expect(queues.get_by_role("row", name="flooder").get_by_role("cell").last).to_have_text(
        re.compile(r"\d s")
    )
    expect(queues.get_by_role("row", name="quiet").get_by_role("cell").last).to_have_text("0 ms")
    expect(tab.card("Refusals by cause").get_by_role("listitem").first).to_contain_text(
        re.compile("Queue full.*flooder")
    )
    expect(tab.card("Caps").get_by_role("listitem").first).to_contain_text("acme$0.08 of $0.10")
    is_painted = "(c) => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    for title in ("Live traffic", "Spend and forecast"):
        assert tab.card(title).locator("canvas").evaluate(is_painted)

    notice = tab.page.get_by_role("status")
    tab.page.context.set_offline(True)
    expect(notice).to_contain_text("not answering")
    tab.page.context.set_offline(False)
    expect(notice).to_have_text("")
    demo.stop()
    expect(notice).to_contain_text("not answering")
    expect(tab.card("Top tenants")).to_contain_text("flooder")
    tab.page.get_by_role("link", name="Keys").click()
    expect(tab.page.locator("main")).to_contain_text("Could not load")


def test_signing_in_and_out_and_using_only_the_keyboard(rig: Rig, engine: Engine, tab: Tab):
    gateway = rig.gateway(engine, admin=ADMIN)
    keyboard = tab.page.keyboard
    tab.open(gateway.admin_url, token=None)
    for wrong in ("wrong", "ключ"):
        keyboard.type(f"{wrong}\n")
        expect(tab.page.get_by_role("alert")).to_contain_text("does not know that token")
        tab.page.reload()
        expect(tab.page.get_by_label("Admin token")).to_be_focused()
    keyboard.type(f"{ADMIN_TOKEN}\n")
    expect(tab.page.get_by_role("heading", name="Overview")).to_be_focused()

    keyboard.type("/acm\n")
    found = tab.card("Matches").get_by_role("link", name="acme")
    found.focus()
    with tab.page.expect_response("**/admin/v1/tenants?*"):
        tab.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(found).to_be_focused()
    keyboard.press("Enter")
    expect(tab.page.get_by_role("heading", name="acme")).to_be_focused()

    body = tab.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
    tab.page.get_by_role("button", name="Switch theme").press("Enter")
    tab.page.reload()
    expect(body).to_have_css("background-color", "rgb(10, 12, 16)")

    tab.page.get_by_role("button", name="Sign out").press("Enter")
    assert tab.page.evaluate("JSON.stringify([sessionStorage, document.cookie])") == '[{},""]'
    keyboard.type(f"{READ_TOKEN}\n")
    expect(tab.page.locator("aside")).to_contain_text("read-only")
    assert gateway.reload(policy(engine.url))
    expect(tab.page.get_by_label("Admin token")).to_be_visible()


def test_every_page_works_with_no_tenants(rig: Rig, engine: Engine, tab: Tab):
    tab.open(rig.serve(policy(engine.url) | {"tenants": {}}).admin_url)
    for name in LISTS.split():
        tab.go(name)
        expect(tab.page.locator(".empty").first).to_be_visible()
        assert not re.search("NaN|undefined|null|Infinity", tab.page.locator("main").inner_text())
    tab.go("tenants", "nobody")
    expect(tab.page.locator("main")).to_contain_text("No such tenant")
    tab.go("requests", "req_0")
    expect(tab.card("What happened")).to_contain_text("No record has this id")
    tab.go("constructor", title="No such page")


def test_a_hundred_thousand_tenants_are_paged_and_searched(rig: Rig, engine: Engine, tab: Tab):
    config = policy(engine.url, tiers={"free": {"limits": {"spend": "$1/day"}}})
    config["tenants"] |= {f"t{number:05}": {"tier": "free"} for number in range(99_999)}
    tab.open(rig.serve(config).admin_url)
    tab.go("tenants")
    everyone = tab.card("All tenants")
    expect(everyone).to_contain_text("100,000 tenants")
    expect(everyone.locator("tbody tr")).to_have_count(50)
    everyone.get_by_role("link", name="Next page").click()
    expect(everyone.locator("tbody a").first).to_have_text("t00049")
    tab.page.get_by_label("Search by name").press_sequentially("98765\n")
    tab.card("Matches").get_by_role("link", name="t98765").click()
    expect(tab.card("Limits")).to_contain_text("$0.00 of $1")


def test_users_text_stays_text(rig: Rig, engine: Engine, tab: Tab):
    settings = {
        "keys": [{"name": MARKUP, "secret": secret_of("odd")}],
        "limits": {"spend": "$1/day"},
        "per_user": {"requests": "1/day"},
    }
    gateway = rig.gateway(engine, tenants={MARKUP: settings}, models={MARKUP: {}})
    answered = gateway.chat("odd", user=MARKUP, model=MARKUP, max_tokens=20).ok()
    assert gateway.chat("odd", user=MARKUP).status == 429
    gateway.chat("odd", user="evil\u202egnp.exe", max_tokens=20).ok()
    gateway.usage_at_rest(requests=2, refused=1)

    tab.open(gateway.admin_url)
    tab.card("Top tenants").get_by_role("link", name=MARKUP).click()
    expect(tab.card("Users")).to_contain_text(r"evil\u{202e}gnp.exe")
    tab.button("Block").click()
    tab.confirm("Block", reason=MARKUP)
    expect(tab.page.locator(".callout")).to_contain_text(f"this tenant, by dashboard: {MARKUP}")
    pages = [[name] for name in ("overview", "spend", "refusals", "tenants", "requests", "keys", "audit")]
    for parts in [*pages, ["tenants", MARKUP], ["requests", answered.headers["x-request-id"]]]:
        tab.go(*parts)
        expect(tab.page.locator("main")).to_contain_text(MARKUP)
        assert tab.page.locator("#injected").count() == 0


def test_a_requests_story_tells_its_holds_attempts_and_charge(rig: Rig, tab: Tab):
    statuses = [503]
    upstream = rig.mock(
        lambda exchange: exchange.respond(answer(), status=statuses.pop() if statuses else 200)
    )
    gateway = rig.gateway(
        upstream, acme={"max_input_tokens": 100, "max_output_tokens": 100, "queue": {"wait": "30s"}}
    )
    request_id = gateway.chat(max_tokens=5000).ok().headers["x-request-id"]
    charged = gateway.records(2)[1]

    tab.open(gateway.admin_url)
    tab.page.keyboard.type(f"/{request_id}\n")
    story = tab.card("What happened")
    steps = [
        "Arrived",
        "Held",
        "Attempt 1: upstream error",
        "Charged",
        "Held",
        "Attempt 2: completed",
        "Charged",
    ]
    expect(story.locator("strong").filter(has_not_text="Waited")).to_have_text(steps)
    expect(story).to_contain_text("100 tokens of output, clamped from 5,000")
    expect(story.get_by_role("listitem").last).to_contain_text(f"Charged${charged['cost_usd'].rstrip('0')}")

    refused = gateway.chat(messages=saying("too long " * 200))
    gateway.usage_at_rest(refused=1)
    tab.go("requests", refused.headers["x-request-id"])
    expect(tab.card("Details")).to_contain_text("ModelmRoute")


def test_keys_and_blocks_are_managed_unless_the_token_is_read_only(rig: Rig, engine: Engine, tab: Tab):
    gateway = rig.gateway(engine, admin=ADMIN)

    def status_with(secret: str) -> int:
        return (
            gateway.send(http_request("POST", CHAT, {"Authorization": f"Bearer {secret}"}, chat()))
            .reply()
            .status
        )

    def shown_secret() -> str:
        secret = tab.page.get_by_label("Secret", exact=True).input_value()
        tab.page.get_by_role("button", name="Done").click()
        expect(tab.page.locator("dialog")).to_have_count(0)
        return secret

    tab.open(gateway.admin_url)
    tab.go("tenants", "acme")
    tab.button("Create key").click()
    tab.confirm("Create", name="ci", expires="some day")
    expect(tab.page.get_by_role("alert")).to_contain_text("expires")
    tab.confirm("Create", expires="")
    first = shown_secret()
    assert status_with(first) == 200
    row = tab.card("Keys").get_by_role("row").filter(has=tab.page.get_by_text("ci", exact=True))
    row.get_by_role("button", name="Rotate").click()
    tab.confirm("Rotate")
    second = shown_secret()
    assert (status_with(first), status_with(second)) == (401, 200)
    assert second not in tab.page.content()
    row.get_by_role("button", name="Revoke").click()
    tab.confirm("Revoke")
    expect(row).to_contain_text("Revoked")
    assert status_with(second) == 401

    tab.button("Block").click()
    tab.confirm("Block", reason="unpaid", duration="1h")
    tab.button("Unblock").click()
    assert gateway.chat().refusal == (403, "blocked")
    tab.confirm("Unblock")
    expect(tab.button("Block")).to_be_enabled()
    gateway.chat().ok()
    tab.go("audit")
    expect(tab.page.get_by_role("row", name="dashboard")).to_have_count(5)

    tab.page.route("**/admin/v1/live", lambda route: route.abort())
    tab.page.goto(f"{gateway.admin_url}/#/keys")
    tab.page.reload()
    expect(tab.button("Create key")).to_be_disabled()
    tab.page.unroute("**/admin/v1/live")
    expect(tab.button("Create key")).to_be_enabled()

    tab.open(gateway.admin_url, READ_TOKEN)
    expect(tab.page.locator("aside")).to_contain_text("read-only")
    tab.go("tenants", "acme")
    for label in ("Block", "Create key", "Rotate", "Revoke"):
        expect(tab.button(label)).to_be_disabled()


def test_a_task_shows_its_budget_and_its_calls_as_a_tree(rig: Rig, engine: Engine, tab: Tab):
    gateway = rig.gateway(engine, acme={"per_task": {"steps": 3}})
    for turn, task in enumerate(("job", "job/sub", "job", "job")):
        gateway.chat(headers={"x-tokenweir-task": task}, messages=saying(f"turn {turn}"))
    gateway.records(4)

    tab.open(gateway.admin_url)
    tab.go("tasks")
    tab.page.get_by_role("link", name="job", exact=True).click()
    expect(tab.card("Budget")).to_contain_text("steps3 of 3")
    calls = tab.card("Calls").locator("tbody tr")
    expect(calls).to_contain_text(["Completed", "sub", "Completed", "Task budget exceeded"])
    first, child = (calls.nth(index).locator(".branch").bounding_box()["x"] for index in (0, 1))
    assert child > first
    tab.go("tasks", "acme", "job/sub")
    expect(calls).to_have_count(1)


def test_a_tool_call_is_approved_with_its_arguments_in_sight(rig: Rig, tab: Tab):
    gateway = rig.serve(tool_policy(rig.mock(serving()).url, {"pay": {"confirm": True}}))
    arguments = {"to": "<b id=injected>ann</b>", "amount": 12345678901234567890}
    waiting = begin_call(gateway, "pay", arguments)
    pending(gateway)

    tab.open(gateway.admin_url)
    expect(tab.page.get_by_role("link", name="Approvals")).to_have_text("Approvals1")
    tab.go("approvals")
    tab.button("Approve").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("<b id=injected>ann</b>")
    expect(tab.page.get_by_role("dialog")).to_contain_text("12345678901234567890")
    tab.confirm("Approve", reason="invoice 7")
    expect(tab.page.locator("main")).to_contain_text("Nothing is waiting")
    expect(tab.page.get_by_role("link", name="Approvals")).to_have_text("Approvals")
    assert text_of(waiting.reply()) == "done"
    tab.page.get_by_role("link", name="All", exact=True).click()
    expect(tab.page.locator("main")).to_contain_text("decided by dashboard: invoice 7")


def test_a_risk_override_is_changed_and_cleared(rig: Rig, engine: Engine, tab: Tab):
    gateway = rig.gateway(engine)
    order = {"response": "block", "key": "acme", "reason": MARKUP}
    signed = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    Call(gateway.admin_url, http_request("PUT", "/admin/v1/risk/acme/override", signed, order)).reply().ok()

    tab.open(gateway.admin_url)
    tab.go("risk")
    scores = tab.card("Scores")
    expect(scores).to_contain_text(f"Override: block by admin: {MARKUP}")
    tab.button("Override").click()
    tab.page.get_by_label("Response").select_option("throttle")
    tab.confirm("Override", reason="a second chance")
    expect(scores).to_contain_text("Throttled to 10 a minute")
    tab.button("Clear").click()
    tab.confirm("Clear")
    expect(scores).to_contain_text("Nothing suspicious")
    gateway.chat().ok()


def test_the_forecast_carries_the_pace_on(rig: Rig, engine: Engine, tab: Tab):
    tab.open(rig.gateway(engine).admin_url, token=None)

    def forecast(**changes: float) -> dict[str, float] | None:
        spend = {"used": 8, "from": 0, "now": 65_536, "end": 4 * 65_536} | changes
        return tab.page.evaluate(
            "async (spend) => (await import('./dashboard/core/forecast.js')).forecast(spend)", spend
        )

    assert forecast() == forecast(cap=32) == {"total": 32}
    assert forecast(cap=16) == {"total": 32, "runsOutAt": 2 * 65_536}
    assert forecast(cap=4) == {"total": 32, "runsOutAt": 65_536}
    assert forecast(**{"from": 32_768}) == {"total": 56}
    assert forecast(used=0) is forecast(now=1000) is forecast(now=4 * 65_536) is None
