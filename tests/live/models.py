"""Untrained models whose random weights trade in every way: flips, resizes, holds, stops and cooldowns."""

from dataclasses import replace

import numpy as np

from agent import constants as c
from agent.config import Config
from agent.core.layout import Layout
from agent.core.members import Policies
from agent.core.networks import initial_weights
from agent.dataset.panel import Panel
from agent.dataset.reader.long_table import as_frame
from agent.dataset.universe import Universe
from agent.features.feature_set import built_in_features
from agent.features.scaler import fit_scaler
from agent.forecast.ensemble import Schedule
from agent.forecast.policy import EnsembleMember, Policy
from agent.forecast.policy_position import Kelly
from agent.pipeline import run
from agent.portfolio.targets import RiskScale
from agent.study.examine import examine
from agent.study.model import StoredModel
from agent.study.profile import Profile
from agent.study.run_verdict import RunVerdict
from agent.study.study_data import StudyData
from benchmarks.markets import column_market

CPU = {"train.device": "cpu"}
BARS, SEEN = 1200, range(100, 700)
SETTINGS = {
    "data.features": ["signal"],
    "market.fee_bps": 0.5,
    "market.slippage_bps": 0.25,
    "market.carry_long": 0.5,
    "market.carry_short": 0.2,
    "isv.stop_loss_vols": 2,
    "isv.cooldown_streak": 3,
    "isv.kelly_min_trades": 10,
    "data.trust": "leak",
}
APART = {"account.netting": False, "account.min_order": 0, "train.learn_to_end": False}


def gapped_bars():
    """Five-minute bars with a user's column, and a closed market after every 200th."""
    bars = column_market(BARS, 0, strength=0.3).bars
    return replace(bars, time=bars.time + np.arange(BARS) // 200 * 7200 * 10**9)


def random_model(bars, settings=SETTINGS, seeds=2, first_seed=0, terms=None, ladder=False):
    """`bars` is one instrument's, or a list. On a `ladder`, seeds have schedules, shares and Kelly sums."""
    config, universe = (
        Config.of(settings | {"model.kind": "policy"}),
        Universe(tuple(bars) if isinstance(bars, list) else (bars,)),
    )
    execution, feature_set, _ = examine(universe, config, built_in_features(universe.several), terms or {})
    data = StudyData.of(universe, execution, feature_set)
    features, time = data.market.features, universe.time
    layout = Layout(features.shape[1], 64)
    rows = []
    for seed in range(first_seed, first_seed + seeds):
        critic, actor = initial_weights(layout, seed, (0.1, 0.2, 0.7))
        rng = np.random.default_rng(seed)
        heads = critic[layout.width * (layout.inputs + layout.width) :][: layout.width * 4 * c.PADDED_ATOMS]
        heads *= 30
        actor += rng.normal(0, 0.2, actor.shape).astype(np.float32) * (actor != 0)
        rows.append((critic, actor, config.isv_row(), *fit_scaler(features[SEEN.start : SEEN.stop])))
    policies = Policies(*map(np.array, zip(*rows, strict=True)))
    first, last = int(time[SEEN[0]]), int(time[min(SEEN[-1], len(time) * 3 // 5)])
    members, bar_ns = [EnsembleMember(k, 1 / seeds) for k in range(seeds)], execution.bar_ns
    if ladder:
        total, kelly = sum(range(seeds + 1)), Kelly(30.0, 20.0, 10.2, 41.0, 40.0)
        members = [
            EnsembleMember(k, (k + 1) / total, Schedule(3 * k * bar_ns, k * bar_ns), kelly)
            for k in range(seeds)
        ]
    seen = Panel.of(universe.head(int(np.searchsorted(time, last)) + 1))
    volatility = data.features.volatility[(data.dataset.bars.time <= last) & (data.dataset.age >= 64)]
    model = StoredModel(
        Policy(policies, members, execution.costs, None),
        *(feature_set, execution.fills, execution.terms, execution.bar_seconds),
        *(first, last, universe.utc, config),
        profile=Profile.of(seen, bar_ns, volatility),
        verdict=RunVerdict("edge"),
        scale=RiskScale(0.05, 2.0),
    )
    return model.with_state(run(model.strategy, seen)[1], seen)


def stored(folder, bars, *arguments, **options):
    """A `random_model` saved in `folder`, and its bars as `load` would give them."""
    random_model(bars, *arguments, **options).save(folder)
    return as_frame(bars if isinstance(bars, list) else [bars])
