"""The MCP transport, against a server whose every byte a test chooses."""

import gzip
import json
import threading

import pytest

from tests.e2e.harness import PATIENCE, UPSTREAM_KEY, Authority, micro_usd, run, wait_until
from tests.e2e.harness.tools import (
    STATELESS,
    begin_call,
    call,
    error_of,
    event,
    message_of,
    methods,
    open_session,
    result_for,
    rpc,
    send,
    serving,
    text_of,
    tool_policy,
    verdict_of,
)

TOOLS = {"read": {"read_only": True, "price_per_call": 0.01}, "write": {"price_per_call": 0.01}}


def start(rig, script=None, tools=TOOLS, **settings):
    mock = rig.mock(serving(script) if script else serving())
    return mock, rig.serve(tool_policy(mock.url, tools, **settings))


def cost(gateway, **expected):
    return micro_usd(gateway.usage_at_rest(**expected)["cost_usd"])


def test_a_session_from_start_to_end(rig):
    mock = rig.mock(serving())
    gateway = rig.serve(tool_policy(mock.url + "/", TOOLS, {"limits": {"tool_calls": "1/day"}}))
    session = open_session(gateway)
    assert session == {"Mcp-Session-Id": "s1"}
    assert send(gateway, None, session, method="GET").reply().status == 405
    assert send(gateway, rpc("ping"), session).reply().ok().json["result"] == {}
    own = {"Mcp-Param-Region": "eu", "Cookie": "a=b", "x-api-key": "confidential"}
    assert text_of(call(gateway, "write", headers=session | own)) == "done"
    assert verdict_of(call(gateway, "write", headers=session)) == ("rate_limit_exceeded", "not_run")
    assert send(gateway, None, session, method="DELETE").reply().status == 200
    assert call(gateway, "write", headers=session).status == 404

    assert methods(mock.exchanges) == ["initialize", "notifications/initialized", "ping", "tools/call", None]
    assert {exchange.path for exchange in mock.exchanges} == {"/v1/"}
    assert [exchange.headers["mcp-session-id"] for exchange in mock.exchanges] == [None] + ["s1"] * 4
    sent = mock.exchanges[3].headers
    assert sent.get_all("authorization") == [f"Bearer {UPSTREAM_KEY}"]
    assert (sent["mcp-param-region"], sent["cookie"], sent["x-api-key"]) == ("eu", None, None)


def test_a_session_is_its_tenants_alone_and_survives_a_crash(rig):
    mock, gateway = start(rig)
    session = open_session(gateway)
    gateway.process.kill()
    gateway.start()
    assert call(gateway, "read", headers=session, key="other").status == 404
    assert send(gateway, {"jsonrpc": "2.0", "id": 0, "result": {}}, session, "other").reply().status == 404
    assert send(gateway, None, session, "other", "DELETE").reply().status == 404
    assert len(mock.exchanges) == 2
    assert text_of(call(gateway, "read", headers=session)) == "done"


def test_a_session_that_the_server_has_lost_is_ended_here_too(rig):
    mock, gateway = start(rig, lambda exchange: exchange.respond(b"gone", 404))
    session = open_session(gateway)
    assert [call(gateway, "write", headers=session).status for _ in range(2)] == [404, 404]
    assert methods(mock.exchanges).count("tools/call") == 1
    assert cost(gateway, requests=3) == 0


def test_what_is_not_served_never_reaches_the_server(rig):
    mock, gateway = start(rig, server={"allowed_origins": ["https://app.example.com"]})
    write = rpc("tools/call", name="write")
    modern = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/call"}
    for body, headers, status, code in [
        (b"{", {}, 400, -32700),
        ([write, write], {}, 400, -32600),
        (rpc("tools/call", None, name="write"), {}, 400, -32600),
        (rpc("tools/call", name="write", task={"ttl": 1}), {}, 400, -32602),
        (rpc("tools/call", name="read", Name="write"), {}, 400, -32602),
        (write, modern | {"Mcp-Name": "read"}, 400, -32020),
        (write, modern, 400, -32020),
        (rpc("ping"), {"Mcp-Method": "tools/call"}, 400, -32020),
        (write, {"MCP-Protocol-Version": "2031-01-01"}, 400, -32022),
        (rpc("resources/read", uri="file:///a"), {}, 200, -32601),
        (rpc("subscriptions/listen"), {"MCP-Protocol-Version": STATELESS}, 404, -32601),
        (write, {"Origin": "https://elsewhere.example.com"}, 403, 403),
        (write, {"Authorization": "Bearer wrong"}, 401, 401),
        (write, {"Content-Encoding": "gzip"}, 415, 415),
    ]:
        reply = send(gateway, body, headers).reply()
        assert (reply.status, reply.json["error"]["code"]) == (status, code), body
    for notification in (rpc("notifications/other", None), rpc("notifications/cancelled", None, requestId=1)):
        reply = send(gateway, notification).reply()
        assert (reply.status, reply.body) == (202, b"")
    assert gateway.post("/mcp/nowhere", write).status == 404
    assert mock.exchanges == []
    assert text_of(send(gateway, write, {"Origin": "https://app.example.com"}).reply()) == "done"


def test_a_large_request_arrives_whole(rig):
    mock, gateway = start(rig)
    arguments = {"text": "é" * 500_000}
    assert text_of(call(gateway, "write", arguments, {"Idempotency-Key": "big"})) == "done"
    assert mock.exchanges[0].json["params"]["arguments"] == arguments


def test_a_caller_that_is_out_of_requests_can_still_finish_but_not_flood(rig):
    mock, gateway = start(rig, acme={"limits": {"requests": "1/day"}})
    session = open_session(gateway)
    refused = send(gateway, rpc("tools/list"), session).reply()
    assert (refused.status, refused.error["data"]["code"]) == (429, "rate_limit_exceeded")
    answer = {"jsonrpc": "2.0", "id": 0, "result": {}}
    assert [send(gateway, answer, session).reply().status for _ in range(3)] == [202, 429, 429]
    assert len(mock.exchanges) == 3


def test_a_task_can_be_required_and_a_session_is_one(rig):
    mock, gateway = start(rig, acme={"per_task": {"required": True}})
    assert error_of(call(gateway, "read"))["outcome"] == "not_run"
    assert mock.exchanges == []
    assert text_of(call(gateway, "read", headers={"x-tokenweir-task": "job/step"})) == "done"
    assert text_of(call(gateway, "read", headers=open_session(gateway))) == "done"
    named, in_session = (record for record in gateway.records(5) if record.get("tool_calls"))
    assert (named["task"], named["tool"], named["route"]) == ("job/step", "work/read", "/mcp")
    assert in_session["task"].startswith("mcp:")


def test_a_tasks_deadline_ends_its_call(rig):
    mock, gateway = start(rig, lambda exchange: exchange.stall(), acme={"per_task": {"deadline": "2s"}})
    task = {"x-tokenweir-task": "t"}
    assert verdict_of(call(gateway, "read", headers=task)) == ("task_budget_exceeded", "unknown")
    assert verdict_of(call(gateway, "read", headers=task)) == ("task_budget_exceeded", "not_run")
    assert len(mock.exchanges) == 1


def test_a_tools_own_limit_is_shared_and_a_cancelled_waiter_never_runs(rig):
    release = threading.Event()

    def slow(exchange):
        release.wait(PATIENCE)
        exchange.respond(result_for(exchange))

    mock, gateway = start(
        rig, slow, {"write": {"limits": {"concurrency": 1}}}, acme={"queue": {"wait": "30s"}}
    )
    session = open_session(gateway)
    running = begin_call(gateway, "write", key="other")
    wait_until(lambda: len(mock.exchanges) == 3, "the first call runs")
    assert error_of(call(gateway, "write", key="other"))["limit"]["scope"] == "tool"
    waiting = begin_call(gateway, "write", headers=session, id="w")
    gateway.wait_for_queue(1)
    assert send(gateway, rpc("notifications/cancelled", None, requestId="w"), session).reply().status == 202
    assert error_of(waiting.reply())["outcome"] == "not_run"
    release.set()
    assert text_of(running.reply()) == "done"
    assert len(mock.exchanges) == 3


def test_in_a_session_a_disconnect_is_no_cancellation(rig):
    release = threading.Event()

    def slow(exchange):
        release.wait(PATIENCE)
        exchange.respond(result_for(exchange))

    mock, gateway = start(rig, slow)
    session = open_session(gateway)
    begin_call(gateway, "write", headers=session)
    wait_until(lambda: len(mock.exchanges) == 3, "the call runs")
    gateway.hang_up()
    wait_until(lambda: gateway.metric("tokenweir_connections") == 0, "the gateway has seen the client leave")
    assert gateway.usage()["in_flight"] == 1
    release.set()
    record = gateway.records(3)[-1]
    assert (record["outcome"], record["basis"]) == ("completed", "reported")


@pytest.mark.parametrize("resumes", [True, False])
def test_a_stream_that_the_server_closes_is_resumed_and_not_repeated(rig, resumes):
    def script(exchange):
        if exchange.headers["last-event-id"] is None:
            serving(lambda _: exchange.stream(b"id: e1\nretry: 10\ndata:\n\n"))(exchange)
        elif resumes:
            exchange.stream(event(result_for(mock.exchanges[2])))
        else:
            exchange.respond(b"", 405)

    mock = rig.mock(script)
    gateway = rig.serve(tool_policy(mock.url, TOOLS))
    reply = call(gateway, "write", headers=open_session(gateway))
    assert text_of(reply) == "done" if resumes else verdict_of(reply) == ("upstream_error", "unknown")
    assert (mock.exchanges[3].headers["last-event-id"], mock.exchanges[3].headers["mcp-session-id"]) == (
        "e1",
        "s1",
    )
    assert methods(mock.exchanges).count("tools/call") == 1
    assert cost(gateway, requests=3) == 10_000


FAILURES = {
    "500": lambda exchange: exchange.respond(b"", 500),
    "hang-up": lambda exchange: exchange.hang_up(),
    "empty stream": lambda exchange: exchange.stream(b": nothing\n\n"),
    "not JSON": lambda exchange: exchange.respond(b"<html>"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_write_is_never_sent_twice(rig, failure):
    mock, gateway = start(rig, FAILURES[failure])
    send(gateway, rpc("ping")).reply().ok()  # It leaves a connection in the pool.
    assert verdict_of(call(gateway, "write")) == ("upstream_error", "unknown")
    assert methods(mock.exchanges) == ["ping", "tools/call"]
    assert cost(gateway, requests=2) == 10_000


def test_each_retry_of_a_read_is_admitted_and_charged(rig):
    def third_time(exchange):
        exchange.respond(result_for(exchange), 200 if len(mock.exchanges) == 3 else 500)

    mock, gateway = start(rig, third_time, acme={"limits": {"tool_calls": "4/day"}})
    assert text_of(call(gateway, "read")) == "done"
    assert [record["tool_calls"] for record in gateway.records(3)] == [1, 1, 1]
    assert verdict_of(call(gateway, "read")) == ("upstream_error", "unknown")
    assert len(mock.exchanges) == 4
    assert cost(gateway, requests=2) == 40_000


def test_a_call_that_was_plainly_refused_or_never_sent_is_free(rig):
    mock, gateway = start(rig, lambda exchange: exchange.respond(b"", 401, {"WWW-Authenticate": "Bearer"}))
    assert verdict_of(call(gateway, "write")) == ("upstream_error", "not_run")
    assert gateway.reload(tool_policy(rig.dead_url, TOOLS))
    assert verdict_of(call(gateway, "write")) == ("upstream_error", "not_run")
    assert cost(gateway, requests=2) == 0
    assert len(mock.exchanges) == 1


def test_a_failing_tools_circuit_opens_and_closes_again(rig):
    healthy = threading.Event()
    tools = {"write": {"breaker": {"failures": 2, "cooldown": "3s"}}, "read": {}}
    mock, gateway = start(rig, lambda e: e.respond(result_for(e), 200 if healthy.is_set() else 500), tools)
    codes = [error_of(call(gateway, "write"))["code"] for _ in range(3)]
    assert codes == ["upstream_error", "upstream_error", "upstream_unavailable"]
    assert len(mock.exchanges) == 2
    assert gateway.metric("tokenweir_tool_tenant_breakers_open", tool="work/write") == 1
    assert gateway.metric("tokenweir_tool_breaker_open") == 0
    healthy.set()
    assert text_of(call(gateway, "read")) == text_of(call(gateway, "write", key="other")) == "done"
    wait_until(lambda: "isError" not in message_of(call(gateway, "write"))["result"], "a probe passes")
    assert gateway.metric("tokenweir_tool_tenant_breakers_open") == 0


def test_the_operator_hears_of_a_tool_that_cannot_be_reached(rig):
    hook = rig.mock(lambda exchange: exchange.respond(b""))
    tools = {"write": {"breaker": {"failures": 1, "cooldown": "1h"}}, "read": {}}
    gateway = rig.serve(tool_policy(rig.dead_url, tools, alerts={"webhook": hook.url}))
    assert verdict_of(call(gateway, "write")) == ("upstream_error", "not_run")
    assert verdict_of(call(gateway, "write", key="other")) == ("upstream_unavailable", "not_run")
    opened = [gateway.metric("tokenweir_tool_breaker_open", tool=f"work/{name}") for name in tools]
    assert opened == [1, 0]
    (alert,) = wait_until(lambda: hook.exchanges, "the webhook is called")
    assert (alert.json["type"], alert.json["data"]) == ("breaker.opened", {"tool": "work/write"})


def test_a_tools_settings_that_could_never_work_are_named(rig):
    def check(status, **tool):
        file = rig.config_file(tool_policy(rig.dead_url, {"read": tool}))
        done = run("check", "--config", file, status=status)
        return done.stdout + done.stderr

    assert "limits.tokens: is never used by a tool call" in check(1, limits={"tokens": "1000/min"})
    assert "can never be called" in check(0, max_result="512MiB")
    assert "warning" not in check(0, max_result="64MiB", limits={"tool_units": "10/min"})


@pytest.mark.parametrize("form", ["json", "stream", "gzip"])
def test_an_oversized_result_is_refused_in_bounded_memory(rig, form):
    piece = b"x" * 2**20

    def flood(exchange):
        if form == "gzip":
            return exchange.respond(gzip.compress(piece) * 512, headers={"Content-Encoding": "gzip"})
        exchange.start_stream({"Content-Type": "application/json"} if form == "json" else {})
        exchange.write(b"data: " * (form == "stream") + b'{"jsonrpc":"2.0","id":1,"result":{"text":"')
        exchange.finish(*[piece] * 512)

    mock, gateway = start(rig, flood, {"read": {"read_only": True, "max_result": "256KiB"}})
    before = gateway.process.peak_memory()
    assert error_of(call(gateway, "read"))["limit"]["meter"] == "max_result"
    assert gateway.process.peak_memory() - before < 16 * 2**20
    assert len(mock.exchanges) == 1


@pytest.mark.parametrize("streams", [False, True])
def test_a_result_may_be_as_large_as_the_limit(rig, streams):
    def sized(exchange):
        size = exchange.json["params"]["arguments"]["size"]
        result = result_for(exchange, "x" * (size - len(json.dumps(result_for(exchange, "")))))
        exchange.stream(event(result)) if streams else exchange.respond(result)

    _, gateway = start(rig, sized, {"read": {"max_result": "4KiB"}})
    assert text_of(call(gateway, "read", {"size": 4096})).startswith("xxx")
    assert error_of(call(gateway, "read", {"size": 4097}))["limit"]["meter"] == "max_result"


def test_a_flood_of_notifications_is_cut_and_the_result_still_comes(rig):
    def chatty(exchange):
        note = event(rpc("notifications/message", None, level="info", data="x" * 1000))
        exchange.stream(
            event(rpc("notifications/resources/updated", None)), note * 2000, event(result_for(exchange))
        )

    _, gateway = start(rig, chatty)
    reply = call(gateway, "read")
    assert text_of(reply) == "done"
    assert {each.get("method") for each in reply.events} == {"notifications/message", None}
    assert len(reply.body) < 256 * 1024
    assert b"id: 7" not in reply.body


def test_a_server_cannot_have_the_client_sample(rig):
    mock, gateway = start(rig, lambda exchange: exchange.stream(event(rpc("sampling/createMessage"))))
    hello = rpc("initialize", capabilities={"sampling": {}, "elicitation": {"form": {}}, "tasks": {}})
    send(gateway, hello).reply().ok()
    assert mock.exchanges[0].json["params"]["capabilities"] == {"elicitation": {"form": {}}}
    reply = call(gateway, "read", headers={"Mcp-Session-Id": "s1"})
    assert verdict_of(reply) == ("upstream_error", "unknown")
    assert b"createMessage" not in reply.body


def test_a_server_is_verified_over_tls(rig):
    authority = Authority(rig.folder / "authority")
    mock = rig.mock(serving(), tls=authority.server_context())
    gateway = rig.serve(tool_policy(mock.url, TOOLS))
    assert verdict_of(call(gateway, "write")) == ("upstream_error", "not_run")
    assert gateway.reload(tool_policy(mock.url, TOOLS, server={"ca_file": str(authority.file)}))
    assert text_of(call(gateway, "write")) == "done"
