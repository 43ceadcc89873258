"""Sessions, task budgets, operation ids and approvals hold across gateways that share a store."""

from tests.e2e.harness import wait_until
from tests.e2e.harness.tools import (
    begin_call,
    call,
    decide,
    message_of,
    methods,
    open_session,
    pending,
    serving,
    text_of,
    tool_policy,
    verdict_of,
)

TOOLS = {"run_code": {"units": 50}, "write": {}, "pay": {"confirm": True}}


def test_two_gateways_act_as_one(rig):
    mock = rig.mock(serving())
    acme = {"per_task": {"tool_units": 200}, "queue": {"wait": "30s"}}
    config = tool_policy(mock.url, TOOLS, acme, store={"url": rig.stores.server().url, "timeout": "20s"})
    one, two = both = [rig.serve(config) for _ in range(2)]
    wait_until(lambda: all(each.get("/readyz").status == 200 for each in both), "both are ready")

    def runs():
        return methods(mock.exchanges).count("tools/call")

    session = open_session(one)
    assert call(two, "write", headers=session, key="other").status == 404
    calls = [begin_call(both[id % 2], "run_code", headers=session, id=id) for id in range(10)]
    assert sum("isError" not in message_of(each.reply())["result"] for each in calls) == runs() == 4

    calls = [begin_call(gateway, "write", None, {"Idempotency-Key": "op-1"}) for gateway in both * 5]
    assert {text_of(each.reply()) for each in calls} == {"done"}
    assert runs() == 5

    calls = [begin_call(gateway, "pay") for gateway in both]
    decide(two, pending(one)[0]["id"], "approve").ok()
    ran = wait_until(lambda: next((each for each in calls if each.answered), None), "one has run")
    assert text_of(ran.reply()) == "done"
    calls.remove(ran)
    decide(one, pending(two)[0]["id"], "deny").ok()
    assert verdict_of(calls[0].reply()) == ("permission_denied", "not_run")
    assert runs() == 6
