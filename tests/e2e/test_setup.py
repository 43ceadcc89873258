"""From nothing to a running gateway, and changing its policy."""

import json
import re
import shlex

import pytest

from tests.e2e.harness import (
    ADMIN_TOKEN,
    CHAT,
    DONE,
    HI,
    UPSTREAM_KEY,
    Call,
    Engine,
    Rig,
    http_request,
    micro_usd,
    policy,
    price_of,
    run,
    secret_of,
)


def by_hand(rig: Rig, *limits: str) -> str:
    """A file as a person would write it. The limits start on line 12."""
    return f"""listen: 127.0.0.1:0
admin: {{listen: "127.0.0.1:0", token: {ADMIN_TOKEN}}}
upstreams:
  up: {{url: "{rig.dead_url}", api_key: {UPSTREAM_KEY}}}
models:
  m: {{upstream: up, price: {{input: 2, output: 8}}}}
tenants:
  acme:
    max_input_tokens: 16000
    keys: [{{name: acme, secret: {secret_of("acme")}}}]
    limits:
""" + "".join(f"      {limit}\n" for limit in limits)


def test_init_then_check_then_serve_then_the_sdk(rig: Rig, monkeypatch: pytest.MonkeyPatch, engine: Engine):
    monkeypatch.setenv("ENGINE_KEY", UPSTREAM_KEY)
    init = ["init", "--url", engine.url, "--api-key-env", "ENGINE_KEY"]
    key = re.search(r"TOKENWEIR_KEY=(\S+)", run(*init, cwd=rig.folder).stdout)[1]
    file = rig.folder / "tokenweir.yaml"
    starter = file.read_text()
    assert key not in starter
    assert file.stat().st_mode & 0o077 == 0
    assert run("check", cwd=rig.folder).stderr == ""

    admin_token = re.search(r"token: (\S+)", starter)[1]
    on_free_ports, ports = re.subn(r"listen: \S+", "listen: 127.0.0.1:0", starter)
    assert ports == 2
    gateway = rig.serve(on_free_ports, admin_token)
    assert (
        gateway.sdk(api_key=key).chat.completions.create(model="any", messages=HI).choices[0].message.content
    )
    assert micro_usd(gateway.usage_at_rest(requests=1)["cost_usd"]) > 0

    assert "exists" in run(*init, cwd=rig.folder, status=1).stderr
    assert file.read_text() == starter
    assert key not in run(*init, "--force", cwd=rig.folder).stdout
    assert admin_token not in file.read_text()


@pytest.mark.parametrize("command", ["check", "serve"])
def test_each_error_names_its_file_line_path_and_nearest_key(rig: Rig, command: str):
    file = rig.config_file(by_hand(rig, "tokns: 1000/min", "max_output_tokens: 100"))
    typo, misplaced = (
        line for line in run(command, "--config", file, status=1).stderr.splitlines() if "error:" in line
    )
    assert typo.startswith(f"{file}:12:")
    assert "tenants.acme.limits.tokns" in typo
    assert '"tokens"' in typo
    assert misplaced.startswith(f"{file}:13:")
    assert "tenants.acme.limits.max_output_tokens" in misplaced


def test_check_warns_where_a_legal_request_can_never_fit(rig: Rig):
    file = rig.config_file(by_hand(rig, "input_tokens: 1000/min"))
    assert f"{file}:12: warning" in run("check", "--config", file).stderr


def test_other_spellings_mean_the_same_as_the_clean_one(rig: Rig):
    def resolved(text: str) -> object:
        printed = run("check", "--config", rig.config_file(text), "--json").stdout
        assert "confidential" not in printed
        return json.loads(printed)

    clean = by_hand(rig, "tokens: 1000000/hour", "requests: 60/min", "spend: $50/day")
    spellings = [
        "\ufeff" + clean,
        clean.replace("\n", "\r\n"),
        clean.replace("1000000/hour", "1,000,000/hour"),
        clean.replace("1000000/hour", "1_000_000 / hour"),
        clean.replace("60/min", "60/minute"),
        clean.replace("$50/day", "50 USD/day"),
    ]
    assert [resolved(text) for text in spellings] == [resolved(clean)] * len(spellings)
    assert resolved(clean.replace("60/min", "61/min")) != resolved(clean)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("requests: 60/m", "month"),
        ("spend: $1,50/day", "comma"),
        ("tokens: {rate: 1,000/min}", "quot"),
        ("requests: 60", "period"),
    ],
)
def test_an_ambiguous_value_gets_a_message_that_names_the_cause(rig: Rig, limit: str, cause: str):
    errors = run("check", "--config", rig.config_file(by_hand(rig, limit)), status=1).stderr
    assert re.search(rf":12: error: .*{cause}", errors), errors


def test_a_second_gateway_cannot_share_a_data_folder(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine)
    assert "tokenweir-data" in run("serve", "--config", gateway.file, status=1).stderr
    gateway.chat().ok()


def test_the_demo_shows_an_admitted_a_clamped_and_a_refused_request():
    shown = run("demo", "--once", "--listen", "127.0.0.1:0").stdout
    assert re.search(r"(?is)fake.*admitted.* 200.*clamped.*max-output: \d+.*refused.* 429 .*curl ", shown), (
        shown
    )


def test_the_demos_curl_line_works(rig: Rig):
    demo = rig.spawn("demo", "--listen", "127.0.0.1:0")
    arguments = shlex.split(demo.wait_for(rf"curl .*{CHAT}.*\n")[0])
    url = next(argument for argument in arguments if argument.startswith("http://127.0.0.1:"))
    name, value = arguments[arguments.index("-H") + 1].split(": ")
    request = http_request("POST", CHAT, {name: value}, arguments[arguments.index("-d") + 1].encode())
    assert "fake" in Call(url, request).reply().ok().json["system_fingerprint"]
    demo.stop()


def test_a_reload_drops_no_stream_and_keeps_what_was_used(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"spend": "$1/total", "concurrency": 1}})
    gateway.chat().ok()
    running = gateway.stall(max_tokens=100)

    rotated = {
        "limits": {"spend": "$2/total", "concurrency": 1},
        "keys": [{"name": "new", "secret": secret_of("new")}],
    }
    assert gateway.reload(policy(engine.url, acme=rotated))
    assert gateway.chat().refusal == (401, "invalid_api_key")
    assert gateway.chat("new").error["limit"]["meter"] == "concurrency"
    engine.resume()
    assert running.reply().body.endswith(DONE)
    gateway.chat("new").ok()
    gateway.usage_at_rest(requests=3)
    counter = gateway.counter("spend")
    assert (counter["limit"], micro_usd(counter["used"])) == ("2.000000000", price_of(engine.record()))


def test_a_stream_outlives_its_tenant_and_upstream_and_is_still_charged(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"spend": "$1/total"}})
    running = gateway.stall()
    mock = rig.mock()
    config = policy(mock.url, tenants={"other": {}})
    del config["tenants"]["acme"]
    assert gateway.reload(config)
    gateway.chat("other").ok()
    assert len(mock.exchanges) == 1
    engine.resume()
    assert running.reply().body.endswith(DONE)
    gateway.usage_at_rest(requests=2)
    assert micro_usd(gateway.usage(tenant="acme")["cost_usd"]) == price_of(engine.record())


def test_a_bad_reload_keeps_the_old_policy(rig: Rig, engine: Engine):
    gateway = rig.gateway(engine, acme={"limits": {"requests": "3/day"}})
    for bad in (policy(engine.url, acme={"limits": {"reqests": "9/day"}}), "tenants: [", ""):
        assert not gateway.reload(bad)
        gateway.chat().ok()
    assert gateway.chat().status == 429
    assert '"requests"' in gateway.process.output()
    assert gateway.metric("tokenweir_config_reloads_total", result="failure") == 3
