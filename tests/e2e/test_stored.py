"""Data folders of every release open whole."""

from pathlib import Path

import pytest

from tests.e2e.harness.stored import check, data_dir, restore, stored_policy, upstream

FIXTURES = Path(__file__).with_name("stored")


@pytest.mark.parametrize("version", sorted(folder.name for folder in FIXTURES.iterdir()))
def test_an_earlier_data_folder_opens_whole(rig, version):
    mock = rig.mock(upstream)
    config = stored_policy(mock.url)
    facts = restore(FIXTURES / version, data_dir(rig.config_file(config)), mock.url)
    gateway = rig.serve(config)
    gateway.restart()
    check(gateway, mock, facts)
    before = gateway.usage(tenant="acme")["requests"]
    gateway.chat().ok()
    assert gateway.usage(tenant="acme")["requests"] == before + 1
