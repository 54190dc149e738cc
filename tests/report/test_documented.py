import re
from pathlib import Path

from agent.account.trades import ENDINGS
from tests.evaluation.scripted import costing, gapped_bars, study


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_the_manual_names_every_field_and_column():
    manual = (Path(__file__).parents[2] / "docs/report.md").read_text(encoding="utf-8")
    result = study(gapped_bars(600, 0), costing(1), dropped=[0])
    names = {*keys_in(result.summary), *result.equity, *result.trades, *ENDINGS}
    assert names - set(re.findall(r"`(\w+)`", manual)) == set()
