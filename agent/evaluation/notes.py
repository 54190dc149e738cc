"""What a reader must know before trusting a result."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from agent.dataset.steps import STEP
from agent.evaluation import findings
from agent.evaluation.assessment import Assessment
from agent.evaluation.cautions import cautions
from agent.evaluation.findings import Note
from agent.evaluation.statistics import judged_ratio, whole_bars_per_year
from agent.ledger.backtest import Backtest
from agent.ledger.curve import MOST_GROWTH
from agent.ledger.flags import RUINED
from agent.portfolio.limits import LimitFlag

Summary = Mapping[str, Any]

COARSE_LOTS = 4  # a full position of fewer lots cannot hold the quarter sizes
FEW_SHARE, CARRIED_SHARE = 0.1, 0.75  # of the instruments; of the gain
SMALL_POSITION = 0.1  # of the mean position, where each counts by its size
OFF_TARGET = 1.5
OFTEN = 0.02  # of the decisions
BORROWING = 1.25  # times the equity


def notes_on(assessment: Assessment) -> Iterator[Note]:
    backtest, summary = assessment.backtest, assessment.summary
    yield from _account_notes(assessment)
    yield from _coarse_lots(assessment)
    yield from _limit_notes(summary, backtest)
    if assessment.judged:
        curve, time = assessment.judged_part(backtest), assessment.judged_time
        if not summary["account"]["ruined"]:
            late, utc = assessment.judged_part(assessment.late).bar_relative, backtest.dataset.utc
            yearly = whole_bars_per_year(curve, time)
            yield from cautions(curve.bar_relative, time[1:][curve.bar_starts], yearly, late, utc)
        target, volatility = summary["account"]["target_volatility"], summary["test"]["annual_volatility"]
        volatility = summary["benchmark"]["tracking_error"] if summary["benchmark"] else volatility
        if target and volatility and not 1 / OFF_TARGET < volatility / target < OFF_TARGET:
            yield findings.VolatilityOffTarget(volatility, target, bool(summary["benchmark"]))
        yield from _free_leverage(summary["account"], backtest, assessment.judged)
        yield from filter(None, [assessment.free_shorts])
        yield from _universe_notes(summary, backtest)
        yield from _closed_in_halt(backtest, assessment.judged)
    if summary["verdict"] == "edge" and (better := better_baselines(summary)):
        yield better
    if members := summary.get("members"):
        if dropped := [(member["fold"], member["seed"]) for member in members["dropped"]]:
            yield findings.MembersDropped(dropped, members["count"])
        if members["recoveries"]:
            yield findings.MembersRecovered(members["recoveries"])


def better_baselines(summary: Summary) -> findings.BetterBaselines | None:
    """An edge over chance need not be one over a simple rule. A lead lost in rounding does not count."""
    ratio = judged_ratio(summary)
    own = round(summary["test"][ratio] or 0.0, 2)
    sharpes = {name: one[ratio] for name, one in summary["baselines"].items() if one[ratio] is not None}
    best_first = sorted(sharpes, key=lambda name: -sharpes[name])
    better = {name: sharpes[name] for name in best_first if round(sharpes[name], 2) > own}
    return findings.BetterBaselines(better, ratio != "sharpe") if better else None


def _account_notes(assessment: Assessment) -> Iterator[Note]:
    backtest = assessment.backtest
    accounts = (account for by_seed in backtest.accounts for account in by_seed.values() if account.equity[0])
    if ruined := sum(bool((account.flags & RUINED).any()) for account in accounts):
        yield findings.AccountsRuined(None if backtest.constraints.netting else ruined)
    empty = [fold["fold"] for fold in assessment.summary["folds"] if not fold["seeds"]]
    if empty and assessment.training:
        yield findings.FoldsInCash(empty)
    if backtest.curve.outgrown:
        yield findings.GrowthCapped(MOST_GROWTH)


def _limit_notes(summary: Summary, backtest: Backtest) -> Iterator[Note]:
    dataset, broken = backtest.dataset, summary["limits"]["broken"]
    if unusable := [
        symbol for symbol in dataset.symbols if dataset.execution.fill_of(symbol).volume_in_ticks
    ]:
        yield findings.VolumeNotInUnits(unusable if len(dataset.symbols) > 1 else [])
    if often := {LimitFlag[name.upper()].settings: share for name, share in broken.items() if share >= OFTEN}:
        yield findings.LimitsBroken(often)


def _coarse_lots(assessment: Assessment) -> Iterator[Note]:
    backtest, dataset = assessment.backtest, assessment.dataset
    if not assessment.unrounded:
        return
    capital, lots = backtest.constraints.capital, []
    for spec in backtest.specs:
        if spec.forecast.calibration or spec.forecast.as_weights:
            # A middling position is about half of a full one. An optimiser also leaves many that are tiny.
            sizes = np.abs(
                assessment.unrounded.holdings.target[np.array(spec.window.span) - backtest.span.start]
            )
            fulls = [2 * sizes * (sizes * sizes.sum() >= SMALL_POSITION * (sizes**2).sum())]
        else:
            targets = spec.targets()[0]
            fulls = [share * targets.full for share in targets.shares]
        lot = np.where(dataset.instruments.lot > 0, dataset.lot_values[spec.window.rows], np.nan)
        lots += [np.where(full > 0, capital * full / lot, np.nan) for full in fulls]
    typical = np.ma.median(np.ma.masked_invalid(np.concatenate(lots)), axis=0).filled(np.inf)
    if coarse := [dataset.symbols[k] for k in np.flatnonzero(typical < COARSE_LOTS)]:
        yield findings.CoarseLots(capital, coarse if len(typical) > 1 else [], typical.min(), COARSE_LOTS)


def _free_leverage(account: Summary, backtest: Backtest, judged: range) -> Iterator[Note]:
    """A calm instrument that only earns interest, as a fund of bills does, is a fortune on a free loan."""
    if account["cash_rate"] or account["carry"] or account["funding"] or account["net"] <= 0:
        return
    rows = slice(judged.start - backtest.span.start, None)
    invested = backtest.holdings.filled @ backtest.dataset.instruments.funded
    if (mean := np.average(invested[rows][:-1], weights=np.diff(backtest.time[rows]))) >= BORROWING:
        yield findings.FreeLeverage(mean)


def _universe_notes(summary: Summary, backtest: Backtest) -> Iterator[Note]:
    instruments, dataset = summary["instruments"].items(), backtest.dataset
    gains = sorted(((one["gain"], symbol) for symbol, one in instruments if one["tested_bars"]), reverse=True)
    few = gains[: max(round(FEW_SHARE * len(gains)), 1)]
    total, carried = (sum(gain for gain, _ in part) for part in (gains, few))
    if len(gains) > 2 and summary["evidence"]["t_net"] > 1 and 0 < total < carried / CARRIED_SHARE:
        yield findings.ProfitInFewInstruments(carried / total, [symbol for _, symbol in few], len(gains))
    ends = dataset.bars.time[dataset.starts[1:] - 1]
    if len(ends) > 1 and np.ptp(ends) <= min(dataset.max_silence, 16 * dataset.bar_ns):
        yield findings.NoDelistings()


def _closed_in_halt(backtest: Backtest, judged: range) -> Iterator[Note]:
    dataset, exposure = backtest.dataset, backtest.holdings.exposure
    silent = np.concatenate([spec.window.written_off & ~spec.window.has_next_bar for spec in backtest.specs])
    closed = (
        silent & (exposure != 0) & (backtest.holdings.filled == 0) & (backtest.rows < dataset.starts[1:] - 1)
    )
    closed[: judged.start - backtest.span.start] = False
    if closed.any():
        symbols = dict.fromkeys(dataset.symbols[k] for k in closed.nonzero()[1])
        escaped = exposure[closed] @ dataset.steps[backtest.rows[closed], STEP.move]
        yield findings.ClosedInHalt(list(symbols), escaped)
