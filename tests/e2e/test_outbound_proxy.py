"""Upstreams behind an HTTP proxy. Only the proxy knows the name upstream.test, and it leads to a mock."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from http.client import parse_headers

import pytest

from tests.e2e.harness import PATIENCE, UPSTREAM_KEY, Authority, Gateway, Rig, micro_usd, policy, run

CREDENTIALS = "me:confidential%40proxy"
BASIC = "Basic bWU6Y29uZmlkZW50aWFsQHByb3h5"
PROXY_VARIABLES = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"]


class Tunnels(socketserver.ThreadingTCPServer):
    """Gives `answer` to each CONNECT and, if that grants it, joins the caller to `upstream`."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.answer = b"HTTP/1.0 200 Connection established\r\n\r\n"
        self.upstream: tuple[str, int] | None = None
        self.requests: list[tuple[bytes, dict[str, str]]] = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request: socket.socket, client_address: object) -> None:
        with contextlib.suppress(OSError), request.makefile("rb") as reader:
            self.requests.append((reader.readline(), dict(parse_headers(reader))))
            request.sendall(self.answer)
            if b" 200 " not in self.answer:
                return
            with socket.create_connection(self.upstream) as upstream:
                other_end = {request: upstream, upstream: request}
                while ready := select.select(list(other_end), [], [], PATIENCE)[0]:
                    if not (data := ready[0].recv(65536)):
                        return
                    other_end[ready[0]].sendall(data)


@pytest.fixture
def tunnels(rig: Rig, monkeypatch: pytest.MonkeyPatch) -> Iterator[Tunnels]:
    """It takes `rig` so as to come after it, and undo its no_proxy."""
    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Tunnels() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{CREDENTIALS}@127.0.0.1:{proxy.server_address[1]}")
        yield proxy
        proxy.shutdown()


def behind(tunnels: Tunnels, rig: Rig, certified_for: str = "DNS:upstream.test"):
    authority = Authority(rig.folder / "authority")
    mock = rig.mock(tls=authority.server_context(certified_for))
    tunnels.upstream = mock.server_address
    upstream = {"url": "https://upstream.test/v1", "kind": "openai", "ca_file": str(authority.file)}
    return rig.gateway(mock, upstream=upstream, threads=1), mock


def expect_a_free_failure(gateway: Gateway) -> None:
    assert gateway.chat().refusal == (502, "upstream_error")
    assert micro_usd(gateway.usage_at_rest()["cost_usd"]) == 0


def test_https_goes_through_a_tunnel_that_is_reused(rig: Rig, tunnels: Tunnels):
    gateway, mock = behind(tunnels, rig)
    assert [gateway.chat().status for _ in range(10)] == [200] * 10
    headers = {"host": "upstream.test:443", "proxy-authorization": BASIC}
    assert tunnels.requests[0] == (b"CONNECT upstream.test:443 HTTP/1.1\r\n", headers)
    assert len(tunnels.requests) <= 3
    assert mock.exchanges[-1].path == "/v1/chat/completions"
    assert mock.exchanges[-1].headers["authorization"] == f"Bearer {UPSTREAM_KEY}"
    assert "proxy-authorization" not in mock.exchanges[-1].headers


def test_the_certificate_must_be_the_upstreams_and_not_the_proxys(rig: Rig, tunnels: Tunnels):
    gateway, mock = behind(tunnels, rig, certified_for="IP:127.0.0.1")
    expect_a_free_failure(gateway)
    assert tunnels.requests
    assert mock.exchanges == []


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 407 Who\r\nContent-Length: 2\r\n\r\nno",
        b"HTTP/1.1 200 OK\r\n\r\nextra",
        b"nonsense\r\n\r\n",
        b"",
    ],
)
def test_a_tunnel_that_is_not_granted_costs_nothing(rig: Rig, tunnels: Tunnels, answer: bytes):
    tunnels.answer = answer
    gateway, mock = behind(tunnels, rig)
    expect_a_free_failure(gateway)
    assert tunnels.requests
    assert mock.exchanges == []


def test_http_is_sent_to_the_proxy_with_its_whole_url(
    rig: Rig, tunnels: Tunnels, monkeypatch: pytest.MonkeyPatch
):
    proxy = rig.mock()
    monkeypatch.setenv("http_proxy", f"{CREDENTIALS}@127.0.0.1:{proxy.server_address[1]}")
    rig.serve(policy("http://upstream.test:8000/v1")).chat().ok()
    assert proxy.exchanges[-1].path == "http://upstream.test:8000/v1/chat/completions"
    assert proxy.exchanges[-1].headers["proxy-authorization"] == BASIC
    assert tunnels.requests == []


def test_loopback_is_never_proxied(rig: Rig, tunnels: Tunnels):
    authority = Authority(rig.folder / "authority")
    mock = rig.mock(tls=authority.server_context())
    rig.gateway(mock, upstream={"ca_file": str(authority.file)}).chat().ok()
    assert tunnels.requests == []


@pytest.mark.usefixtures("tunnels")
def test_a_socks_proxy_stops_the_start(rig: Rig, monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setenv("all_proxy", f"socks5://{CREDENTIALS}@127.0.0.1:1080")
    error = run("serve", "--config", rig.config_file(policy(rig.dead_url)), status=1).stderr
    assert "all_proxy cannot be used" in error
    assert "confidential" not in error
