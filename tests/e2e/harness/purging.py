"""The admin routes that empty the caches."""

from urllib.parse import urlencode

from .calls import Call, Reply, http_request
from .gateway import Gateway
from .policy import ADMIN_TOKEN


def purge(gateway: Gateway, what: str = "cache", **query: str) -> Reply:
    target = f"/admin/v1/{what}?{urlencode(query)}"
    request = http_request("DELETE", target, {"Authorization": f"Bearer {ADMIN_TOKEN}"})
    return Call(gateway.admin_url, request).reply()
