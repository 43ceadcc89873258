"""Prefix routing among replicas, and each tenant's cache salt."""

import pytest

from tests.e2e.harness import answer, policy, saying, text_event, wait_until


def document(topic):
    return f"All about {topic}. " * 150


def replicas(rig, count=3, script=lambda exchange: exchange.respond(answer()), **upstream):
    mocks = [rig.mock(script) for _ in range(count)]
    upstream |= {"replicas": [{"url": mock.url} for mock in mocks]}
    return mocks, policy(None, upstream=upstream, tenants={"globex": {}})


def replica_for(gateway, mocks, messages, key="acme"):
    before = [len(mock.exchanges) for mock in mocks]
    gateway.chat(key, messages=messages).ok()
    (chosen,) = (index for index, mock in enumerate(mocks) if len(mock.exchanges) > before[index])
    return chosen


def test_conversations_spread_over_replicas_and_each_stays_on_its_own(rig):
    mocks, config = replicas(rig)
    gateway = rig.serve(config)
    topics = ("ants", "bees", "cats")
    homes = {topic: replica_for(gateway, mocks, saying(document(topic))) for topic in topics}
    assert sorted(homes.values()) == [0, 1, 2]

    for topic in ("cats", "cats", "ants", "bees", "ants"):
        # Clients rewrap a message that they have already sent.
        first = saying([{"type": "text", "text": document(topic)}])
        later = [*first, {"role": "assistant", "content": "Yes?"}, *saying("Go on. " * 100)]
        assert replica_for(gateway, mocks, later) == homes[topic]


def test_a_reload_that_reorders_replicas_keeps_what_they_have(rig):
    mocks, config = replicas(rig)
    gateway = rig.serve(config)
    home = replica_for(gateway, mocks, saying(document("ants")))
    config["upstreams"]["up"]["replicas"].reverse()
    assert gateway.reload(config)
    assert replica_for(gateway, mocks, saying(document("ants"))) == home


def test_one_tenants_prefix_does_not_draw_anothers(rig):
    mocks, config = replicas(rig)
    gateway = rig.serve(config)
    same = saying(document("ants"))
    assert replica_for(gateway, mocks, same) != replica_for(gateway, mocks, same, "globex")


def test_without_prefix_routing_only_load_decides(rig):
    mocks, config = replicas(rig, prefix_routing=False)
    gateway = rig.serve(config)
    assert {replica_for(gateway, mocks, saying(document(topic))) for topic in ("ants", "bees")} == {0}


def test_a_popular_prefix_overflows_to_other_replicas(rig):
    def hold(exchange):
        exchange.start_stream()
        exchange.write(text_event("a"))
        exchange.stall()

    mocks, config = replicas(rig, script=hold)
    gateway = rig.serve(config)
    for _ in range(12):
        gateway.begin(stream=True, messages=saying(document("ants"))).event()
    assert max(len(mock.exchanges) for mock in mocks) <= 5


def salt_of(gateway, mock, key="acme", **fields):
    gateway.chat(key, **fields).ok()
    return mock.exchanges[-1].json.get("cache_salt")


def test_a_salt_is_the_tenants_own_and_outlasts_a_crash(rig):
    mock = rig.mock()
    gateway = rig.gateway(mock, tenants={"globex": {}})
    salt, other = salt_of(gateway, mock), salt_of(gateway, mock, "globex")
    assert len(salt) == 64
    assert salt != other
    assert salt_of(gateway, mock, "globex", cache_salt=salt) == other

    gateway.hang_up()
    gateway.process.kill()
    wait_until(lambda: not gateway.process.running, "it has died")
    gateway.start()
    assert salt_of(gateway, mock) == salt
    assert salt not in gateway.process.output()


def test_a_salt_does_not_follow_from_the_configuration(rig):
    mock = rig.mock()
    assert salt_of(rig.gateway(mock), mock) != salt_of(rig.gateway(mock), mock)


@pytest.mark.parametrize("upstream", [{"cache_salt": False}, {"kind": "openai"}])
def test_no_salt_goes_where_none_is_wanted(rig, upstream):
    mock = rig.mock()
    assert salt_of(rig.gateway(mock, upstream=upstream), mock) is None
