"""The gateway's time to ready, its memory when idle, and what each open stream adds to that."""

import resource
import socket
import statistics
import time
from contextlib import ExitStack, closing

from bench.load import AT_ONCE, CHAT, KEY, SMALL, Caller, chat, config_for, request_head
from bench.report import Row
from bench.servers import Server, fake_engine, gateway, scratch

STARTS = 5
READY_MS = 200
IDLE_MIB = 40
STREAMS = 10_000
STREAM_KIB = 24
BATCH = 100
SPARE_DESCRIPTORS = 200
# The streams flow, but so slowly that the sockets hold all that they bring, and none ends.
SLOW = chat({"max_tokens": 300, "stream": True, "fake": {"tokens_per_second": 1}}).encode()


def answer_one(server: Server) -> None:
    with closing(Caller(server)) as caller:
        caller.call(chat(SMALL).encode())


def start(engine: Server) -> tuple[float, float]:
    """Milliseconds from the start to a first answer, so that lazy loading counts, and the MiB after it."""
    with scratch() as folder:
        began = time.perf_counter()
        with gateway(folder, config_for(engine, "auto")) as ours:
            answer_one(ours)
            milliseconds = (time.perf_counter() - began) * 1000
            time.sleep(0.5)
            return milliseconds, ours.resident_kib() / 1024


def streams_that_fit() -> int:
    """The gateway needs two descriptors for each, and inherits this process's limit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return min(STREAMS, (most - SPARE_DESCRIPTORS) // 2)


def open_streams(server: Server, count: int, sockets: ExitStack) -> None:
    """Returns when each has begun."""
    batch = [
        sockets.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
        for _ in range(count)
    ]
    for stream in batch:
        stream.sendall(request_head(CHAT, KEY, len(SLOW)) + SLOW)
    for stream in batch:
        if not (head := stream.recv(4096)).startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"a stream did not begin:\n{head.decode()}")


def kib_for_each_stream(engine: Server, count: int) -> float:
    with scratch() as folder, gateway(folder, config_for(engine, "auto")) as ours, ExitStack() as sockets:
        answer_one(ours)
        idle = ours.resident_kib()
        for first in range(0, count, BATCH):
            open_streams(ours, min(BATCH, count - first), sockets)
        time.sleep(5)
        grown = ours.resident_kib() - idle
        if (running := engine.get("/fake/record")["running"]) != count:
            raise RuntimeError(f"only {running} of {count} streams stayed open")
        return grown / count


def run() -> list[Row]:
    count = streams_that_fit()
    with scratch() as folder, fake_engine(folder, f"--slots={AT_ONCE}") as engine:
        ready, idle = map(statistics.median, zip(*(start(engine) for _ in range(STARTS)), strict=True))
        each = kib_for_each_stream(engine, count)
    streams = f"each of {count:,} open streams{' (all that ulimit -Hn allows)' * (count < STREAMS)}"
    return [
        Row("from start to a first answer", f"{ready:.0f} ms", f"<= {READY_MS} ms", ready <= READY_MS),
        Row("resident memory, idle", f"{idle:.1f} MiB", f"<= {IDLE_MIB} MiB", idle <= IDLE_MIB),
        Row(streams, f"{each:.1f} KiB", f"<= {STREAM_KIB} KiB", each <= STREAM_KIB),
    ]
