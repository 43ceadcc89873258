"""MCP on both sides of the gateway: the official SDK as server and as client, and raw messages."""

import asyncio
import json
import socket
import threading
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

import httpx2
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

from .calls import Call, Reply, http_request
from .gateway import Gateway
from .mock import Exchange
from .policy import ADMIN_TOKEN, UPSTREAM_KEY, Settings, policy, secret_of
from .process import PATIENCE, wait_until

ROUTE = "/mcp/work"
STATELESS = "2026-07-28"
WITH_SESSIONS = "2025-11-25"


class Colour(BaseModel):
    colour: str


def ask_colour() -> Elicit[Colour]:
    return Elicit("Which colour?", Colour)


class ToolServer:
    """The official server, on a thread of its own. `runs` counts the calls that each tool has begun."""

    def __init__(self) -> None:
        self.runs: Counter[str] = Counter()
        self.cancelled = threading.Event()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        config = uvicorn.Config(
            self._make().streamable_http_app(), log_config=None, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self._thread.start()
        wait_until(lambda: self._server.started, "the tool server has started")

    def _make(self) -> MCPServer:
        server = MCPServer("work", log_level="ERROR")

        def add_plain(name: str) -> None:
            async def tool(text: str = "") -> str:
                self.runs[name] += 1
                await asyncio.sleep(0.01)
                return f"{name}:{text}"

            server.add_tool(tool, name=name)

        for name in ("retrieve", "search", "run_code", "send_payment", "unlisted"):
            add_plain(name)

        @server.tool()
        async def hang() -> str:
            self.runs["hang"] += 1
            try:
                await asyncio.sleep(2 * PATIENCE)
            finally:
                self.cancelled.set()
            return "late"

        @server.tool()
        async def count(context: Context) -> str:
            for step in (1, 2, 3):
                await context.report_progress(step, 3)
            return "counted"

        @server.tool()
        async def paint(choice: Annotated[Colour, Resolve(ask_colour)]) -> str:
            self.runs["paint"] += 1
            return f"painted {choice.colour}"

        @server.resource("file:///payroll")
        def payroll() -> str:
            self.runs["payroll"] += 1
            return "figures"

        return server

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(PATIENCE)
        self._socket.close()


def tool_policy(
    url: str,
    tools: Settings,
    acme: Settings | None = None,
    server: Settings | None = None,
    **top: Any,
) -> Settings:
    """One server `work`, all of whose `tools` the tenants `acme` and `other` may use."""
    allowed = {"tools": ["work/*"]}
    work = {"url": url, "api_key": UPSTREAM_KEY, "tools": tools} | (server or {})
    top = {"tenants": {"other": allowed}, "mcp_servers": {"work": work}} | top
    return policy(url, acme=allowed | (acme or {}), **top)


@asynccontextmanager
async def connect(
    gateway: Gateway, revision: str, key: str = "acme", headers: Settings | None = None, **options: Any
) -> AsyncIterator[Client]:
    own = {"Authorization": f"Bearer {secret_of(key)}"} | (headers or {})
    async with httpx2.AsyncClient(headers=own, timeout=PATIENCE, verify=False) as http:
        transport = streamable_http_client(gateway.url + ROUTE, http_client=http)
        async with Client(transport, mode="auto" if revision == STATELESS else "legacy", **options) as client:
            assert client.protocol_version == revision
            yield client


def with_client(
    gateway: Gateway, revision: str, use: Callable[[Client], Awaitable[Any]], **options: Any
) -> Any:
    async def main() -> Any:
        async with connect(gateway, revision, **options) as client:
            return await use(client)

    return asyncio.run(main())


def error_of(result: Any) -> dict[str, Any]:
    """What the gateway says of a tool error of its own, from the SDK's result or from a reply."""
    if isinstance(result, Reply):
        result = message_of(result.ok())["result"]
    else:
        result = result.model_dump(by_alias=True)
    assert result["isError"], result
    error = result["_meta"]["tokenweir/error"]
    assert result["content"][0]["text"].startswith(error["code"])
    return error


def verdict_of(result: Any) -> tuple[str, str]:
    error = error_of(result)
    return error["code"], error["outcome"]


def message_of(reply: Reply) -> Any:
    return reply.events[-1] if reply.headers["content-type"] == "text/event-stream" else reply.json


def text_of(reply: Reply) -> str:
    result = message_of(reply.ok())["result"]
    assert not result.get("isError"), result
    return result["content"][0]["text"]


def rpc(method: str, id: object = 1, **params: object) -> dict[str, Any]:
    """With no id it is a notification."""
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})


def send(
    gateway: Gateway, body: object, headers: Settings | None = None, key: str = "acme", method: str = "POST"
) -> Call:
    own = {"Authorization": f"Bearer {secret_of(key)}", "Accept": "application/json, text/event-stream"}
    return gateway.send(http_request(method, ROUTE, own | (headers or {}), body))


def begin_call(
    gateway: Gateway,
    tool: str,
    arguments: object = None,
    headers: Settings | None = None,
    key: str = "acme",
    id: object = 1,
    **params: object,
) -> Call:
    """In the stateless revision, unless the headers name a session."""
    params |= {"name": tool, "arguments": arguments or {}}
    own = {"MCP-Protocol-Version": WITH_SESSIONS}
    if "Mcp-Session-Id" not in (headers or {}):
        own = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/call", "Mcp-Name": tool}
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": STATELESS,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    return send(gateway, rpc("tools/call", id, **params), own | (headers or {}), key)


def call(gateway: Gateway, tool: str, *arguments: Any, **options: Any) -> Reply:
    return begin_call(gateway, tool, *arguments, **options).reply()


def open_session(gateway: Gateway, key: str = "acme") -> Settings:
    """Gives the header that names it."""
    hello = rpc(
        "initialize", protocolVersion=WITH_SESSIONS, capabilities={}, clientInfo={"name": "t", "version": "1"}
    )
    session = {"Mcp-Session-Id": send(gateway, hello, key=key).reply().ok().headers["mcp-session-id"]}
    assert send(gateway, rpc("notifications/initialized", None), session, key).reply().status == 202
    return session


def result_for(exchange: Exchange, text: str = "done") -> dict[str, Any]:
    result = {"resultType": "complete", "content": [{"type": "text", "text": text}]}
    return {"jsonrpc": "2.0", "id": exchange.json["id"], "result": result}


def event(message: object) -> bytes:
    return b"id: 7\nevent: message\ndata: " + json.dumps(message).encode() + b"\n\n"


def serving(
    on_call: Callable[[Exchange], None] = lambda e: e.respond(result_for(e)),
) -> Callable[[Exchange], None]:
    """A mock's script, for a server whose one session is `s1`."""

    def script(exchange: Exchange) -> None:
        message = exchange.json if exchange.body else {}
        if message.get("method") == "tools/call":
            on_call(exchange)
        elif "method" in message and "id" in message:
            answer = {"jsonrpc": "2.0", "id": message["id"], "result": {}}
            exchange.respond(answer, headers={"Mcp-Session-Id": "s1"})
        else:
            exchange.respond(b"", 202 if message else 200)

    return script


def methods(exchanges: list[Exchange]) -> list[str | None]:
    return [exchange.json.get("method") if exchange.body else None for exchange in exchanges]


def pending(gateway: Gateway, count: int = 1) -> list[dict[str, Any]]:
    """Waits until exactly that many approvals are pending."""

    def exactly() -> list[dict[str, Any]] | None:
        approvals = gateway.admin("/admin/v1/approvals").ok().json["approvals"]
        return approvals if len(approvals) == count else None

    return wait_until(exactly, f"{count} approvals are pending")


def decide(gateway: Gateway, id: str, verb: str, body: object = b"", token: str = ADMIN_TOKEN) -> Reply:
    request = http_request(
        "POST", f"/admin/v1/approvals/{id}/{verb}", {"Authorization": f"Bearer {token}"}, body
    )
    return Call(gateway.admin_url, request).reply()
