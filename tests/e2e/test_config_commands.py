"""`init` and `check`, as an operator runs them."""

import hashlib
import json
import re
from pathlib import Path

import pytest

from tests.e2e.harness.process import run

URL = "http://127.0.0.1:9/v1"


@pytest.fixture
def config(tmp_path: Path) -> Path:
    path = tmp_path / "tokenweir.yaml"
    run("init", "--url", URL, "--config", path)
    return path


def test_init_writes_a_private_file_that_passes_check_without_a_warning(config: Path) -> None:
    assert config.stat().st_mode & 0o777 == 0o600
    checked = run("check", "-c", config)
    assert checked.stderr == ""


def test_init_replaces_a_file_only_when_forced(config: Path) -> None:
    before = config.read_text()
    refused = run("init", "--url", URL, "-c", config, status=1)
    assert "--force" in refused.stderr
    assert config.read_text() == before

    config.chmod(0o644)
    forced = run("init", "--url", URL, "-c", config, "--force")
    [key] = re.findall(r"TOKENWEIR_KEY=(\S+)", forced.stdout)
    assert hashlib.sha256(key.encode()).hexdigest() in config.read_text()
    assert config.stat().st_mode & 0o777 == 0o600
    assert list(config.parent.iterdir()) == [config]


def test_check_prints_json_with_the_secrets_hidden(config: Path) -> None:
    resolved = json.loads(run("check", "--json", "-c", config).stdout)
    assert resolved["admin"]["token"] == "(hidden)"
    assert resolved["upstreams"]["main"]["replicas"][0]["url"] == URL


def test_check_names_each_error_and_fails(config: Path) -> None:
    (config.parent / "cert.pem").touch()
    config.write_text("tls: {cert: cert.pem, key: missing.pem}\nthreds: 2\n" + config.read_text())
    checked = run("check", "--json", "-c", config, status=1)
    assert checked.stdout == ""
    missing, typo, summary = checked.stderr.splitlines()
    assert missing.startswith(f"{config}:1: error: tls.key: names no file")
    assert typo == f'{config}:2: error: threds: unknown key; did you mean "threads"?'
    assert summary.endswith("has 2 errors")
