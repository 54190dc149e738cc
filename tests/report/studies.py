"""Scripted studies, published as `train` publishes them: every kind of page, with no training."""

from dataclasses import replace

import numpy as np

import agent
from agent import constants as c
from agent.config import Config
from agent.dataset.terms import InstrumentSpec
from agent.dataset.universe import Universe
from agent.io.progress import Observer
from agent.study.outcome import Outcome
from agent.study.plan import Plan
from agent.study.publish import Study, publish
from agent.study.record import Record
from agent.study.source import Source
from tests.evaluation.scripted import (
    START,
    costing,
    gapped_bars,
    outcome_of,
    random_directions,
    untrained,
)
from tests.ledger.units import DAY, TERMS, ragged_universe

BARS = replace(gapped_bars(1500, 0), symbol="XYZ")


def published(folder, bars, config, script=None, terms=None, folds=2, seeds=2, name="bars.csv", **source):
    """The `Result` of a run's folder."""
    config = config.updated(
        {"train.folds": folds, "train.seeds": seeds, "model.kind": config.model.kind or "policy"}
    )
    universe = Universe(tuple(bars) if isinstance(bars, list) else (bars,))
    source = Source(universe, config, [], name, **{"path": f"/data/{name}"} | source)
    record = replace(Record.of(source, None), terms=terms or {})
    data, doubts = record.prepare(universe)
    plan = Plan(data, config)
    folder.mkdir(parents=True)
    record.save(folder)
    study = Study(folder, source, record, doubts, 0)
    outcome = outcome_of(plan, untrained(plan), script) if config.trains_agent else Outcome.of(plan)
    publish(study, outcome, Observer(quiet=True))
    return agent.open_run(folder)


def seeing(bars, share=1.0):
    """A script that knows this share of the next bars, and guesses the others."""
    rises = np.append(bars.close[1:] > bars.open[1:], False)
    rises ^= np.random.default_rng(1).random(len(rises)) > (1 + share) / 2
    return lambda rows, member: np.where(rises[rows.start : rows.stop], c.LONG, c.SHORT)


def always(direction):
    return lambda rows, member: np.full(len(rows), direction)


def slowly(rows, member):
    return random_directions(len(rows), [member, rows.start], hold=0.97)


def heikin_ashi(bars):
    close, opens = (bars.open + bars.high + bars.low + bars.close) / 4, [bars.open[0]]
    for value in close[:-1]:
        opens.append((opens[-1] + value) / 2)
    high, low = np.maximum(bars.high, opens), np.minimum(bars.low, opens)
    return replace(bars, open=np.array(opens), high=high, low=low, close=close)


def many(count, days=450):
    time = START + DAY * np.arange(days)
    return [replace(gapped_bars(days, k), symbol=f"S{k:03}", time=time) for k in range(count)]


def one(folder):
    config = costing(1, {"isv.interval": 0, "data.trust": "renko"})
    return published(folder, BARS, config, seeing(BARS, 0.4), adjusted_for={"XYZ": "splits"})


def closes(folder):
    bars = replace(BARS, open=BARS.close, high=BARS.close, low=BARS.close)
    return published(folder, bars, Config.of({"isv.interval": 1}))


def universe(folder):
    left_out = {"F": "it has 12 bars, and needs more than 64"}
    return published(folder, ragged_universe(), costing(2), slowly, TERMS, left_out=left_out)


def ridge(folder):
    """No agent: a forecast, traded against a benchmark with a capital that pays impact."""
    settings = {
        "model.kind": "ridge",
        "account.benchmark": "S000",
        "account.capital": 1e4,
        "market.default_lot": 1,
        "market.impact": 1,
    }
    return published(folder, many(4), costing(1, settings))


def wide(folder, count=100):
    terms = {f"S{k:03}": InstrumentSpec(group=f"sector {k % 7}") for k in range(count)}
    return published(folder, many(count), costing(2), slowly, terms, folds=1, seeds=1)


def doubted(folder):
    bars = heikin_ashi(BARS)
    return published(folder, bars, Config.of({"isv.interval": 1}), seeing(bars, 0.5))


def ruined(folder):
    return published(folder, BARS, costing(1, max_exposure=20, fee_bps=1000))


def outgrown(folder):
    return published(folder, BARS, costing(1, max_exposure=20), seeing(BARS))


def idle(folder):
    return published(folder, BARS, costing(1), always(c.FLAT))


KINDS = {
    make.__name__: make for make in (one, closes, universe, ridge, wide, doubted, ruined, outgrown, idle)
}
