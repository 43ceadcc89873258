"""`prices update`, and `init` for the providers."""

import json
from pathlib import Path

import pytest

from tests.e2e.harness import Rig
from tests.e2e.harness.process import run

PRICES = {
    "gpt-4o": {"litellm_provider": "openai", "input_cost_per_token": 2.5e-6, "output_cost_per_token": 1e-5}
}


@pytest.fixture
def config(tmp_path: Path) -> Path:
    path = tmp_path / "priced.yaml"
    path.write_text("""
price_file: prices.json
upstreams: {main: {url: "http://127.0.0.1:9/v1", kind: openai}}
models: {"*": {upstream: main}}
tenants: {a: {limits: {spend: $50/day}, keys: [{name: k, secret: sk-a}]}}
""")
    return path


def test_update_makes_the_file_that_the_configuration_lacks(rig: Rig, config: Path) -> None:
    assert "prices update" in run("check", "-c", config, status=1).stderr
    source = rig.mock(lambda exchange: exchange.respond(PRICES))
    assert "prices for 1 model." in run("prices", "update", "-c", config, "--url", source.url).stdout
    resolved = json.loads(run("check", "--json", "-c", config).stdout)
    assert resolved["price_file_models"]["gpt-4o"]["price"]["input"] == "2.500000000"


@pytest.mark.parametrize(("body", "status"), [(b"<html>", 200), ({}, 200), (PRICES, 500)])
def test_a_failed_update_keeps_the_old_file(rig: Rig, config: Path, body: object, status: int) -> None:
    old = config.with_name("prices.json")
    old.write_text("old")
    source = rig.mock(lambda exchange: exchange.respond(body, status))
    run("prices", "update", "-c", config, "--url", source.url, status=1)
    assert len(source.exchanges) == 1
    assert [path.read_text() for path in config.parent.glob("prices.json*")] == ["old"]


@pytest.mark.parametrize(
    ("url", "kind", "route"),
    [
        ("https://api.anthropic.com", "anthropic", "/v1/messages"),
        ("https://example.openai.azure.com/openai/v1", "azure", "/v1/chat/completions"),
    ],
)
def test_init_knows_a_provider_by_its_url(tmp_path: Path, url: str, kind: str, route: str) -> None:
    path = tmp_path / "tokenweir.yaml"
    assert route in run("init", "--url", url, "-c", path).stdout
    assert json.loads(run("check", "--json", "-c", path).stdout)["upstreams"]["main"]["kind"] == kind
