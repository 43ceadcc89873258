"""Limits on connections and bytes, which apply before a request is understood."""

import json

import pytest

from tests.e2e.harness import CHAT, Engine, Rig, chat, saying, wait_until

BODY = json.dumps(chat()).encode()
CHUNKED = b"%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)


def test_ambiguous_or_broken_framing_is_refused_and_the_connection_closed(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine)
    chunked = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    requests = {
        "length, then chunked": gateway.request(CHAT, CHUNKED, headers={"Transfer-Encoding": "chunked"}),
        "chunked, then length": gateway.request(CHAT, CHUNKED, headers=chunked | {"content-length": 5}),
        "two lengths": gateway.request(CHAT, BODY, headers={"content-length": 5}),
        "a negative length": gateway.request(CHAT, BODY, headers={"Content-Length": -1}),
        "a bad chunk size": gateway.request(CHAT, b"zz\r\n", headers=chunked),
        "not HTTP": b"hello\r\n\r\n",
    }
    for name, request in requests.items():
        call = gateway.send(request)
        assert call.reply(keep_open=True).refusal == (400, "invalid_request"), name
        assert call.socket.recv(1) == b"", name
    assert engine.record()["received"] == 0


def test_a_huge_head_is_refused(rig: Rig, engine: Engine):
    assert (
        rig.gateway(engine).chat(headers={"X-Padding": "x" * 1_000_000}).error["code"] == "request_too_large"
    )


def test_a_refusal_does_not_wait_for_the_body(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"requests": "1/day"}})

    def announce(length: int, key: str = "acme"):
        return gateway.post(CHAT, b"", key, {"Content-Length": length}).refusal

    assert announce(1000, "nobody") == (401, "invalid_api_key")
    assert announce(33 << 20) == (413, "request_too_large")
    gateway.chat().ok()
    assert announce(1000) == (429, "rate_limit_exceeded")


def test_a_client_that_expects_100_continue_gets_it(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine)
    call = gateway.send(gateway.request(CHAT, BODY, headers={"Expect": "100-continue"}).removesuffix(BODY))
    assert call.socket.recv(100).startswith(b"HTTP/1.1 100")
    call.socket.sendall(BODY)
    call.reply().ok()


@pytest.mark.parametrize(("timeout", "sent"), [("header_timeout", 20), ("body_timeout", -20)])
def test_a_sender_that_trickles_is_timed_out(rig: Rig, engine: Engine, timeout: str, sent: int):
    gateway = rig.gateway(engine, edge={timeout: "500ms"})
    request = gateway.request(CHAT, BODY, headers={"Content-Length": 100_000})
    call = gateway.send(request[:sent])
    wait_until(lambda: call.answered or not call.socket.send(b"x"), "it is answered")
    assert call.reply().refusal == (408, "request_timeout")


def test_an_idle_connection_is_closed(rig: Rig, engine: Engine):
    call = rig.gateway(engine, edge={"idle_timeout": "200ms"}).begin()
    call.reply(keep_open=True).ok()
    assert call.socket.recv(1) == b""


@pytest.mark.parametrize(
    ("edge", "status"), [({"max_connections": 2}, 503), ({"per_ip": {"connections": 2}}, 429)], ids=str
)
def test_connections_are_bounded_and_given_back(rig: Rig, engine: Engine, edge, status: int):
    gateway = rig.gateway(engine, edge=edge)
    first, _ = gateway.stall(), gateway.stall()
    assert gateway.chat().status == status
    first.close()
    gateway.chat_until(200)


def test_guessing_keys_is_slowed_by_default_and_never_locks_out_a_valid_one(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine)
    assert {gateway.chat("wrong").status for _ in range(30)} == {401}
    assert gateway.chat_until(429, key="wrong").error["limit"]["scope"] == "ip"
    gateway.chat().ok()


@pytest.mark.parametrize(
    ("proxies", "statuses"), [(None, [200, 429, 429]), (["127.0.0.1/32"], [200, 200, 429])], ids=str
)
def test_only_a_trusted_proxy_may_say_who_the_client_is(rig: Rig, engine: Engine, proxies, statuses):
    edge = {"per_ip": {"requests": "1/day"}} | ({"trusted_proxies": proxies} if proxies else {})
    gateway = rig.gateway(engine, edge=edge)
    # In the last, the client has put an address of its own before the one that the proxy added.
    claims = ["192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.1"]
    assert [gateway.chat(headers={"X-Forwarded-For": claim}).status for claim in claims] == statuses


def test_one_tenants_buffered_bodies_leave_room_for_the_others(rig: Rig, engine: Engine):
    edge = {"max_body": "1MiB", "max_buffered": "8MiB", "max_buffered_per_tenant": "25%"}
    gateway = rig.gateway(engine, edge=edge, tenants={"other": {}})
    body = chat(messages=saying("hi"), padding="x" * 900_000)
    unfinished = [gateway.send(gateway.request(CHAT, body)[:-1]) for _ in range(10)]
    wait_until(lambda: sum(call.answered for call in unfinished) >= 8, "all but two are refused")
    assert {call.reply().status for call in unfinished if call.answered} == {429}
    gateway.post(CHAT, body, "other").ok()
    gateway.hang_up()
    gateway.chat_until(200, **body)
