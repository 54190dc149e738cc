import json
import re

import pytest

import agent
from agent.ledger.trades import ENDINGS
from tests.evaluation.scripted import costing, gapped_bars, study
from tests.helpers import ROOT, bars_frame

NAMED_BY_THE_USER = ("instruments", "left_out", "months", "settings", "weights", "bound", "broken")


@pytest.fixture(scope="module")
def documented():
    manual = "".join(
        (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("report.md", "outputs.md")
    )
    return set(re.findall(r"`([\w.]+)`", manual))


def keys_in(value, own=True):
    if isinstance(value, dict):
        inner = (keys_in(item, not own or key not in NAMED_BY_THE_USER) for key, item in value.items())
        return set(value if own else ()).union(*inner)
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def names_of(result):
    tables = (result.equity, result.trades, result.positions, result.baselines)
    files = {path.name for path in result.folder.iterdir() if path.suffix in (".csv", ".json", ".html")}
    summary = result.summary | {"findings": result.summary["findings"] | {"notes": []}}  # each has its own
    return keys_in(summary).union(*tables, files) - {"run.json"}


@pytest.mark.parametrize("kind", ["universe", "ridge", "doubted"])
def test_the_manual_names_every_field_column_and_file(documented, made, kind):
    assert names_of(made(kind)) - documented == set()


def test_and_those_that_only_some_results_have(documented, run, tmp_path):
    dropped = study(gapped_bars(600, 0), costing(1), dropped=[0]).summary
    with pytest.warns(UserWarning, match="trained or validated"):
        backtest = agent.backtest(run, bars_frame(1600), tmp_path / "backtest")
    comparison = agent.compare(run, run, out=tmp_path / "comparison")
    stored = json.loads((comparison.folder / "summary.json").read_text())
    assert {
        *ENDINGS,
        *keys_in(dropped),
        *names_of(backtest),
        *keys_in(stored),
        "curves.csv",
    } - documented == set()
