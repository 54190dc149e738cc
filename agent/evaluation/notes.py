"""What a reader must know before trusting a result."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from agent.account.curve import MOST_GROWTH
from agent.account.portfolio import Portfolio
from agent.account.sizing import size
from agent.core.track import RUINED
from agent.dataset.cross import gone_after
from agent.dataset.steps import STEP
from agent.evaluation import findings
from agent.evaluation.assessment import Assessment
from agent.evaluation.cautions import cautions
from agent.evaluation.findings import Note
from agent.evaluation.statistics import whole_bars_per_year

Summary = Mapping[str, Any]

COARSE_LOTS = 4  # a full position of fewer lots cannot hold the quarter sizes
FEW_SHARE, CARRIED_SHARE = 0.1, 0.75  # of the instruments; of the gain
OFF_TARGET = 1.5
BORROWING = 1.25  # times the equity


def notes_on(assessment: Assessment) -> Iterator[Note]:
    backtest, summary = assessment.portfolio, assessment.summary
    yield from _account_notes(assessment)
    yield from _coarse_lots(backtest)
    if assessment.judged:
        curve, time = assessment.judged_part(backtest), assessment.judged_time
        if not summary["account"]["ruined"]:
            late, utc = assessment.judged_part(assessment.late).bar_excess, backtest.desk.universe.utc
            yearly = whole_bars_per_year(curve, time)
            yield from cautions(curve.bar_excess, time[1:][curve.bar_starts], yearly, late, utc)
        target, volatility = summary["account"]["target_volatility"], summary["test"]["annual_volatility"]
        if target and volatility and not 1 / OFF_TARGET < volatility / target < OFF_TARGET:
            yield findings.VolatilityOffTarget(volatility, target)
        yield from _free_leverage(summary["account"], backtest, assessment.judged)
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
    own = round(summary["test"]["sharpe"] or 0.0, 2)
    sharpes = {name: one["sharpe"] for name, one in summary["baselines"].items() if one["sharpe"] is not None}
    best_first = sorted(sharpes, key=lambda name: -sharpes[name])
    better = {name: sharpes[name] for name in best_first if round(sharpes[name], 2) > own}
    return findings.BetterBaselines(better) if better else None


def _account_notes(assessment: Assessment) -> Iterator[Note]:
    backtest = assessment.portfolio
    if ruined := sum(bool((part.flags & RUINED).any()) for parts in backtest.parts for part in parts):
        yield findings.AccountsRuined(None if assessment.rules.netting else ruined)
    if empty := [fold for fold, period in enumerate(assessment.periods) if not period.tracks]:
        yield findings.FoldsInCash(empty)
    if backtest.curve.outgrown:
        yield findings.GrowthCapped(MOST_GROWTH)


def _coarse_lots(backtest: Portfolio) -> Iterator[Note]:
    rules, symbols = backtest.briefs[0].rules, backtest.desk.universe.symbols
    if not rules.capital:
        return
    lots = []
    for brief in backtest.briefs:
        for stake in brief.stakes:
            wish = size(brief.stretch, stake.view, rules, brief.risk)
            lots.append(np.where(wish.full > 0, stake.share * wish.full / wish.lot, np.nan))
    typical = np.ma.median(np.ma.masked_invalid(np.concatenate(lots)), axis=0).filled(np.inf) if lots else []
    if coarse := [symbol for symbol, count in zip(symbols, typical, strict=False) if count < COARSE_LOTS]:
        yield findings.CoarseLots(rules.capital, coarse * (len(symbols) > 1), min(typical), COARSE_LOTS)


def _free_leverage(account: Summary, backtest: Portfolio, judged: range) -> Iterator[Note]:
    """A calm instrument that only earns interest, as a fund of bills does, is a fortune on a free loan."""
    if account["cash_rate"] or account["carry"] or account["funding"] or account["net"] <= 0:
        return
    rows = slice(judged.start - backtest.span.start, None)
    invested = np.concatenate([holdings.filled for holdings in backtest.holdings]) @ backtest.desk.funded
    if (mean := np.average(invested[rows][:-1], weights=np.diff(backtest.time[rows]))) >= BORROWING:
        yield findings.FreeLeverage(mean)


def _universe_notes(summary: Summary, backtest: Portfolio) -> Iterator[Note]:
    instruments, desk = summary["instruments"].items(), backtest.desk
    gains = sorted(((one["gain"], symbol) for symbol, one in instruments if one["tested_bars"]), reverse=True)
    few = gains[: max(round(FEW_SHARE * len(gains)), 1)]
    total, carried = (sum(gain for gain, _ in part) for part in (gains, few))
    if len(gains) > 2 and summary["evidence"]["t_net"] > 1 and 0 < total < carried / CARRIED_SHARE:
        yield findings.ProfitInFewInstruments(carried / total, [symbol for _, symbol in few], len(gains))
    ends = [int(listing.time[-1]) for listing in desk.listings]
    if desk.universe.several and max(ends) - min(ends) <= min(gone_after(desk.bar_ns), 16 * desk.bar_ns):
        yield findings.NoDelistings()


def _closed_in_halt(backtest: Portfolio, judged: range) -> Iterator[Note]:
    desk, escaped, symbols = backtest.desk, 0.0, dict[str, None]()
    for brief, holdings in zip(backtest.briefs, backtest.holdings, strict=True):
        stretch = brief.stretch
        for moment, k in np.argwhere(stretch.written_off & ~stretch.arrives & (holdings.exposure != 0)):
            row = stretch.rows[moment, k]
            if stretch.window[moment] in judged and row < desk.listings[k].rows.stop - 1:
                escaped += holdings.exposure[moment, k] * desk.market.steps[row, STEP.move]
                symbols[desk.universe.symbols[k]] = None
    if symbols:
        yield findings.ClosedInHalt(list(symbols), escaped)
