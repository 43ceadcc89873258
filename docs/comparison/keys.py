"""The keys of `./run bench compare`, for a LiteLLM that has no database."""

from fastapi import Request
from litellm.proxy._types import UserAPIKeyAuth
from litellm.proxy.hooks.proxy_track_cost_callback import ProxyDBLogger

# What settles a reservation at the real cost. LiteLLM installs it by itself only when it has a database.
cost_tracker = ProxyDBLogger()

LIMITS = {
    "plenty": {"max_budget": 10_000},
    **{name: {"max_budget": 0.05} for name in ["burst", "open-ended", "cut", "cut-unseen"]},
    # Seven of the engine's eight slots, so that no one key can take the last.
    **{f"flooder{number}": {"max_parallel_requests": 7} for number in range(10)},
    "quiet": {},
}
KEYS = {f"sk-tokenweir-benchmark-{name}": name for name in LIMITS}


async def look_up(request: Request, api_key: str) -> UserAPIKeyAuth:
    name = KEYS[api_key]
    return UserAPIKeyAuth(api_key=api_key, key_alias=name, user_id=name, **LIMITS[name])
