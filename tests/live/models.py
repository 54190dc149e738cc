"""Untrained models whose random weights trade in every way: flips, resizes, holds, stops and cooldowns."""

from dataclasses import replace

import numpy as np

from agent import constants as c
from agent.account.desk import built_in_features, open_desk
from agent.account.team import Clock, Risk, Seat
from agent.config import Config
from agent.core.members import Policies
from agent.core.networks import Layout, initial_weights
from agent.core.records import Kelly
from agent.dataset.features import fit_scaler
from agent.dataset.reader.long_table import as_frame
from agent.dataset.universe import Universe
from agent.study.habits import Habits
from agent.study.model import Model
from agent.study.venue import examine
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
    """`bars` is one instrument's, or a list. On a `ladder`, seeds have clocks, shares and Kelly sums."""
    config, universe = Config.of(settings), Universe(tuple(bars) if isinstance(bars, list) else (bars,))
    venue, _ = examine(universe, config, built_in_features(universe.several), terms or {})
    desk = open_desk(universe, venue, config)
    features, time = desk.market.features, universe.time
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
    seats, seen = [Seat(1 / seeds)] * seeds, universe.head(int(np.searchsorted(time, last)) + 1)
    if ladder:
        clocks = [Clock(3 * k * desk.bar_ns, k * desk.bar_ns) for k in range(seeds)]
        shares = np.arange(1, seeds + 1) / sum(range(seeds + 1))
        seats = [
            Seat(*own, Kelly(30.0, 20.0, 10.2, 41.0, 40.0))
            for own in zip(shares.tolist(), clocks, strict=True)
        ]
    names = (*venue.features, *universe.instruments[0].extra)
    facts = names, universe.bar_seconds, first, last, universe.utc, config, venue, tuple(seats)
    return Model(policies, *facts, Risk(0.05, 2.0), Habits.of(open_desk(seen, venue, config)))


def stored(folder, bars, *arguments, **options):
    """A `random_model` saved in `folder`, and its bars as `load` would give them."""
    random_model(bars, *arguments, **options).save(folder)
    return as_frame(bars if isinstance(bars, list) else [bars])
