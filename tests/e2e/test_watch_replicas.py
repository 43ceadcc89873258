"""What prefix routing and abuse detection share among gateways."""

from tests.e2e.harness import ADMIN_TOKEN, Call, http_request


def test_gateways_that_share_a_store_share_salts_and_overrides(rig):
    mock = rig.mock()
    store = {"url": rig.stores.server().url, "timeout": "20s"}
    first, second = (rig.gateway(mock, store=store) for _ in range(2))
    first.chat_until(200)
    second.chat_until(200)
    assert len({exchange.json["cache_salt"] for exchange in mock.exchanges}) == 1

    path, admin = "/admin/v1/risk/acme/override", {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    order = {"response": "block", "reason": "a test"}
    Call(first.admin_url, http_request("PUT", path, admin, order)).reply().ok()
    second.chat_until(403)
    Call(second.admin_url, http_request("DELETE", path, admin)).reply().ok()
    first.chat_until(200)
