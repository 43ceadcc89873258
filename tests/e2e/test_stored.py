"""A data folder of each schema version opens whole."""

import sqlite3
from contextlib import closing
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


def schemas_in(folder: Path) -> dict[str, list[object]]:
    schemas = {}
    for file in folder.glob("*.db"):
        with closing(sqlite3.connect(file)) as database:
            questions = ("PRAGMA user_version", "SELECT sql FROM sqlite_schema ORDER BY name")
            schemas[file.name] = [database.execute(question).fetchall() for question in questions]
    return schemas


def test_the_newest_stored_folder_has_todays_schema(rig):
    newest = max(FIXTURES.iterdir(), key=lambda folder: int(folder.name.removeprefix("v")))
    restore(newest, rig.folder / "stored", rig.dead_url)
    gateway = rig.serve(stored_policy(rig.dead_url))
    gateway.process.stop()
    assert schemas_in(data_dir(gateway.file)) == schemas_in(rig.folder / "stored")
