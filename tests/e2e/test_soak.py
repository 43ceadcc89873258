"""`./run soak` in a few seconds, and proof that its checks can fail."""

import pytest

from tests.soak.judge import charges_by_model, differences, growth_of
from tests.soak.soak import soak


def test_a_short_soak_leaves_the_books_right(rig):
    assert soak(rig, seconds=2, max_body="1MiB", timeout="2s").faults == []


def test_growth_is_a_fault_but_filling_and_spikes_are_not():
    assert growth_of("memory", [10] * 10 + [50] * 22 + [150] * 8) == []
    assert growth_of("memory", [50 + step / 2 for step in range(40)]) == ["memory grew from 57 to 67"]


def row(basis: str, output: int, cost: str) -> dict[str, object]:
    return {"model": "m", "basis": basis, "input_tokens": 10, "output_tokens": output, "cost_usd": cost}


RIGHT = row("reported", 5, "0.000060")


@pytest.mark.parametrize(
    ("records", "agree"),
    [
        pytest.param([RIGHT, RIGHT], True, id="equal"),
        pytest.param([RIGHT, row("estimated", 3, "0.000070")], True, id="a high estimate"),
        pytest.param([RIGHT, row("estimated", 3, "0.000059")], False, id="a low estimate"),
        pytest.param([RIGHT, row("reported", 5, "0.000061")], False, id="a wrong price"),
        pytest.param([RIGHT], False, id="a lost record"),
        pytest.param([], False, id="a lost model"),
        pytest.param([RIGHT] * 3 + [row("estimated", 5, "0.000060")], False, id="a record twice"),
    ],
)
def test_the_ledger_must_equal_the_engine_apart_from_estimates(records, agree):
    engine = {"m": {"started": 2, "input_tokens": 20, "output_tokens": 10}}
    assert (differences(charges_by_model(records), engine) == []) == agree
