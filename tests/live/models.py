"""Untrained models whose random weights trade in every way: flips, resizes, holds, stops and cooldowns."""

from dataclasses import replace

import numpy as np

from agent import constants as c
from agent.account.desk import Venue
from agent.account.team import Seat
from agent.backend import choose
from agent.config import Config
from agent.core.members import Policies
from agent.core.networks import Layout, initial_weights
from agent.data.features import FEATURE_NAMES, fit_scaler, prepare
from agent.data.fills import FillRule
from agent.data.synthetic import column_market
from agent.study.model import Model

CPU = choose("cpu")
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
}


def gapped_bars():
    """Five-minute bars with a user's column, and a closed market after every 200th."""
    bars = column_market(BARS, 0, strength=0.3).bars
    return replace(bars, time=bars.time + np.arange(BARS) // 200 * 7200 * 10**9)


def random_model(bars, settings=SETTINGS, seeds=2, first_seed=0):
    config = Config.of(settings)
    features = prepare(bars).features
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
    first, last = int(bars.time[SEEN[0]]), int(bars.time[SEEN[-1]])
    venue, seats = Venue(FEATURE_NAMES, {bars.symbol: FillRule()}), (Seat(1 / seeds),) * seeds
    return Model(policies, (*FEATURE_NAMES, *bars.extra), 300.0, first, last, bars.utc, config, venue, seats)
