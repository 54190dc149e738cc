"""A model's decisions over a file, from flat at its first bar."""

from collections.abc import Callable, Collection
from itertools import chain
from typing import TextIO

import numpy as np
import pandas as pd

from agent import constants as c
from agent.account.desk import Desk
from agent.account.period import Period
from agent.account.portfolio import run_accounts
from agent.account.stretch import Stretch
from agent.account.team import seed_jobs, trading_policies
from agent.backend import Backend
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.universe import Universe
from agent.io.outputs import csv_bytes, moments
from agent.io.progress import Observer
from agent.live.guards import check_file, heed
from agent.live.new_bars import NewBars
from agent.live.suitability import in_sample
from agent.study.model import Model

DIRECTION_NAMES = ("short", "hold", "long", "flat")  # by the values in `constants`
SETTLING_BARS = 1000  # about twice the slowest trend's span


def predict(
    new: NewBars, backend: Backend, observer: Observer, strict: bool, accept: Collection[str]
) -> pd.DataFrame:
    """A row for each bar of each instrument: the decision at its close. No row depends on a later bar."""
    model, universe, desk = new.model, new.source.universe, new.desk()
    heed(check_file(model, desk, accept, fresh=strict), lambda _: strict, observer.warn)
    warn_if_short(universe, observer.warn)
    period = trade_all(model, desk, backend)
    portfolio = run_accounts({"own": [period.brief()]}, backend)["own"]
    (holdings,), view, live = portfolio.holdings, period.view, period.stretch.live
    if portfolio.curve.ruined.any():
        observer.warn(ruin_warning(universe.stamp(int(portfolio.curve.ruined.argmax()) + 1)))
    moment, instrument = np.nonzero(live)
    ruined = np.append(False, portfolio.curve.ruined[:-1])[:, None]
    direction = directions(holdings.exposure, holdings.target, view.holding & ~ruined, model.rules.netting)
    columns = {
        "timestamp": moments(universe.time[moment], universe.utc),
        "direction": np.array(DIRECTION_NAMES, object)[direction[live]],
        "target_exposure": holdings.target[live],
        "conviction": np.asarray(view.conviction)[live],
        "in_sample": in_sample(model, universe.time[moment]),
    }
    if model.venue.several:
        columns["symbol"] = np.array(universe.symbols, object)[instrument]
    return pd.DataFrame(columns)


def directions(exposure: Floats, target: Floats, holding: Mask, netting: bool) -> Ints:
    """Hold where nothing is to be traded, and else the target's side. `holding`: where all the seeds Hold."""
    if netting:
        holding = (target == exposure) & (holding | (target != 0))
    return np.where(holding, c.HOLD, np.where(target > 0, c.LONG, np.where(target < 0, c.SHORT, c.FLAT)))


def warn_if_short(universe: Universe, warn: Callable[[str], None]) -> None:
    if (longest := max(map(len, universe.instruments))) < SETTLING_BARS:
        warn(
            f"The features start from nothing and settle over about {SETTLING_BARS:,} bars, "
            f"and there are only {longest:,}. Give more history before the bars that matter."
        )


def ruin_warning(stamp: str) -> str:
    return (
        f"The account is ruined: it had lost everything by {stamp}, so every later target is 0, and says "
        "nothing of the market. Start from later bars (--data.start), or train with a smaller exposure."
    )


def trade_all(model: Model, desk: Desk, backend: Backend) -> Period:
    """Every seed over every bar, from flat. The last position stays open, as it would live."""
    stretch, rules = Stretch.of(desk, range(len(desk.time)), close=False), model.rules
    jobs = [seed_jobs(stretch, k, seat, rules, model.seen_until) for k, seat in enumerate(model.seats)]
    policies = trading_policies(model.policies, rules)
    traded = iter(backend.module("trade").trade(desk.market, policies, list(chain(*jobs)), backend.device))
    tracks = {k: [next(traded).track for _ in own] for k, own in enumerate(jobs)}
    shares = {k: seat.share for k, seat in enumerate(model.seats)}
    return Period(stretch, rules, tracks, shares, model.risk, model.seen_until)


def write_csv(table: pd.DataFrame, stream: TextIO) -> None:
    stream.write(csv_bytes(table).decode())
