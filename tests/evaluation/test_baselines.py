"""The baselines beside a run."""

import pytest

from agent.study.outcome import Outcome
from agent.study.plan import Plan
from tests.evaluation.scripted import costing, data_of, gapped_bars, study
from tests.ledger.units import ragged_universe


def test_buy_and_hold_buys_at_the_second_open_and_sells_at_the_last():
    bars = gapped_bars(1000, 0)
    holding = study(bars, costing(10)).summary["baselines"]["buy_and_hold"]
    bought, sold = bars.open[601], bars.open[-1]
    assert holding["total_return"] == pytest.approx(
        (sold - bought - 0.001 * (sold + bought)) / bars.close[600]
    )
    assert holding["trades"] == 1


def test_a_baseline_is_what_a_run_of_its_kind_would_be():
    def summary(kind):
        config = costing(1, {"model.kind": kind, "train.folds": 2, "isv.calibration_years": 0})
        return Outcome.of(Plan(data_of(ragged_universe(900), config)[0], config)).assess().summary

    ridge, network = summary("ridge"), summary("mlp")
    assert list(ridge["baselines"]) == ["buy_and_hold", "momentum", "mlp", "equal_risk_long"]
    assert ridge["baselines"]["mlp"]["total_return"] == network["test"]["total_return"]
    assert network["baselines"]["ridge"]["total_return"] == ridge["test"]["total_return"]
    assert ridge["test"]["total_return"] != network["test"]["total_return"]
