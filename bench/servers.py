"""Starts the servers that the live benchmarks measure, on loopback, and reads their CPU time."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BINARY = Path(__file__).resolve().parent.parent / "build" / "release" / "tokenweir"


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        """User and system time of the process, all its threads and its running children."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        stats = [
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in [self.pid, *children]
        ]
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    def get(self, path: str) -> Any:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as answer:
            return json.load(answer)


@contextmanager
def running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def tokenweir(arguments: list[str], log: Path) -> Iterator[Server]:
    with running([str(BINARY), *arguments], log) as process:
        deadline = time.monotonic() + 30
        while not (found := re.search(r"listening on http://127\.0\.0\.1:(\d+)\s", log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"tokenweir {arguments[0]} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield Server(process.pid, int(found[1]))


@contextmanager
def fake_engine(folder: Path, *flags: str) -> Iterator[Server]:
    with tokenweir(["fake-engine", "--listen", "127.0.0.1:0", *flags], folder / "engine.log") as server:
        yield server


@contextmanager
def gateway(folder: Path, config: dict[str, Any]) -> Iterator[Server]:
    path = folder / "tokenweir.yaml"
    path.write_text(json.dumps({"listen": "127.0.0.1:0", "access_log": "access.log", **config}))
    with tokenweir(["serve", "--config", str(path)], folder / "gateway.log") as server:
        yield server


@contextmanager
def nginx(folder: Path, upstream: Server, workers: int) -> Iterator[Server]:
    """A plain proxy at its cheapest: no log, no policy, and connections kept alive on both sides."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    temporary = " ".join(
        f"{use}_temp_path {use};" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; pid nginx.pid; worker_processes {workers};
        events {{ worker_connections 1024; }}
        http {{
          access_log off; keepalive_requests 1000000000; {temporary}
          upstream engine {{
            server 127.0.0.1:{upstream.port}; keepalive 256; keepalive_requests 1000000000;
          }}
          server {{
            listen 127.0.0.1:{port} reuseport;
            proxy_http_version 1.1; proxy_set_header Connection "";
            location / {{ proxy_pass http://engine; }}
            location /streamed/ {{ proxy_pass http://engine/; proxy_buffering off; }}
          }}
        }}""")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with running(
        [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"], folder / "nginx.log"
    ) as process:
        for _ in range(500):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.02)
        else:
            raise RuntimeError(f"nginx did not start:\n{(folder / 'nginx.log').read_text()}")
        yield Server(process.pid, port)
