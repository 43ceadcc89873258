"""Puts a tool that runs in this process under the gateway's limits.

Run it with TOKENWEIR_URL (such as http://127.0.0.1:8080) and TOKENWEIR_KEY set.
"""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def post(path: str, **fields: object) -> Any:
    request = Request(
        f"{os.environ['TOKENWEIR_URL']}/tokenweir/v1/reservations{path}",
        data=json.dumps(fields).encode(),
        headers={"Authorization": f"Bearer {os.environ['TOKENWEIR_KEY']}", "x-tokenweir-task": "crawl-1"},
    )
    try:
        with urlopen(request, timeout=30) as answer:
            return json.load(answer)
    except HTTPError as refusal:
        raise SystemExit(json.load(refusal)["error"]["message"]) from None


pages = ["a", "b", "c"]

# Reserve the worst case first. If this process dies, all of it stays charged when the lease ends.
held = post("", tool="crawl", tool_calls=1, tool_units=10, cost_usd="0.10", lease_seconds=60)
done = 0
try:
    for page in pages:
        print("crawled", page)
        done += 1
        post(f"/{held['id']}/extend")  # Renews the lease. Naming a larger total would reserve more.
finally:
    settled = post(f"/{held['id']}/settle", tool_units=done, cost_usd=f"{0.01 * done:.2f}")
print("charged", settled["used"]["cost_usd"])
