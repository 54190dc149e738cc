"""What a reader must know before trusting a result, as plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agent.account.curve import MOST_GROWTH
from agent.account.period import Period
from agent.account.portfolio import Portfolio
from agent.account.sizing import size
from agent.core.track import RUINED
from agent.dataset.cross import gone_after
from agent.dataset.doubts import Doubt, condense
from agent.dataset.reader.table import listed
from agent.dataset.steps import STEP
from agent.evaluation.cautions import cautions
from agent.evaluation.statistics import whole_bars_per_year
from agent.io import formats

_NAMED_AT_MOST = 6
COARSE_LOTS = 4  # a full position of fewer lots cannot hold the quarter sizes
FEW_SHARE = 0.1  # of the instruments
OFF_TARGET = 1.5
BORROWING = 1.25  # times the equity
DOUBT_FOLLOWS = " A doubt about the data: "


def all_notes(
    summary: dict[str, Any], periods: Sequence[Period], portfolio: Portfolio, late: Portfolio, judged: range
) -> list[str]:
    notes = account_notes(portfolio, periods) + lot_notes(portfolio)
    if judged:
        rows = slice(judged.start - portfolio.span.start, None)
        curve, time = portfolio.curve[rows], portfolio.time[rows]
        if not summary["account"]["ruined"]:
            notes += cautions(
                curve.bar_excess,
                time[1:][curve.bar_starts],
                whole_bars_per_year(curve, time),
                late.curve[rows].bar_excess,
                portfolio.desk.universe.utc,
            )
        notes += volatility_note(summary) + loan_note(summary["account"], portfolio, rows)
        notes += universe_notes(summary, portfolio) + halt_note(portfolio, judged)
    notes += better_baselines(summary) if summary["verdict"] == "edge" else []
    return notes + (training_notes(summary["members"]) if "members" in summary else [])


def doubts_in_brief(doubts: Sequence[Doubt]) -> str:
    """The end of the closing sentence, for doubts that leave the verdict standing."""
    if not doubts:
        return ""
    first, *others = condense(doubts)
    more = f" There {'are' if len(others) > 1 else 'is'} {formats.plural(len(others), 'more doubt')}."
    return f"{DOUBT_FOLLOWS}{first.sentence} {first.remedy}{more if others else ''}"


def account_notes(portfolio: Portfolio, periods: Sequence[Period]) -> list[str]:
    notes = []
    ruined = sum(bool((part.flags & RUINED).any()) for parts in portfolio.parts for part in parts)
    if ruined:
        whose = "The account" if periods[0].rules.netting else formats.plural(ruined, "account")
        notes.append(f"{whose} lost everything, and stayed at zero.")
    if empty := [str(fold) for fold, period in enumerate(periods) if not period.tracks]:
        notes.append(f"With no member left, the account stayed in cash in fold {', '.join(empty)}.")
    if portfolio.curve.outgrown:
        notes.append(
            f"Equity grew {MOST_GROWTH:,.0f} times over, which no real market allows: suspect the data. "
            "Gains beyond that are not compounded, and no total return is given."
        )
    return notes


def lot_notes(portfolio: Portfolio) -> list[str]:
    """Says when the capital is too small to hold the positions."""
    rules, symbols = portfolio.briefs[0].rules, portfolio.desk.universe.symbols
    if not rules.capital:
        return []
    lots = []
    for brief in portfolio.briefs:
        for stake in brief.stakes:
            wish = size(brief.stretch, stake.view, rules, brief.risk)
            lots.append(np.where(wish.full > 0, stake.share * wish.full / wish.lot, np.nan))
    typical = np.ma.median(np.ma.masked_invalid(np.concatenate(lots)), axis=0).filled(np.inf) if lots else []
    coarse = [symbol for symbol, count in zip(symbols, typical, strict=False) if count < COARSE_LOTS]
    if not coarse:
        return []
    named = f" in {listed(coarse, _NAMED_AT_MOST)}" if len(symbols) > 1 else ""
    enough = rules.capital * COARSE_LOTS / min(typical)
    return [
        f"A capital of {rules.capital:,.0f} is too small to hold these positions: a full one is under "
        f"{COARSE_LOTS} lots{named}, and as little as {min(typical):.2g}. Rounding changes them much, and "
        f"one under a lot is never held. It takes about {enough:,.0f}, or a smaller `lot` in market.terms."
    ]


def volatility_note(summary: dict[str, Any]) -> list[str]:
    target, found = summary["account"]["target_volatility"], summary["test"]["annual_volatility"]
    if not target or not found or 1 / OFF_TARGET < found / target < OFF_TARGET:
        return []
    why = "was often flat, or met a limit" if found < target else "took more risk than on the bars before"
    return [
        f"The volatility was {formats.percent(found)} a year against a target of {formats.percent(target)}: "
        f"the agent {why}."
    ]


def loan_note(account: Mapping[str, Any], portfolio: Portfolio, rows: slice) -> list[str]:
    """A calm instrument that only earns interest, as a fund of bills does, is a fortune on a free loan."""
    if account["cash_rate"] or account["carry"] or account["funding"] or account["net"] <= 0:
        return []
    invested = np.concatenate([holdings.filled for holdings in portfolio.holdings]) @ portfolio.desk.funded
    mean = np.average(invested[rows][:-1], weights=np.diff(portfolio.time[rows]))
    if mean < BORROWING:
        return []
    return [
        f"The account was long {mean:.1f} times its equity on average, and borrowed for nothing. Each 1% of "
        f"interest would take {formats.percent(mean / 100)} a year from its return over cash. Set "
        "--account.cash_rate, or for futures set `funded` to false in market.terms."
    ]


def universe_notes(summary: dict[str, Any], portfolio: Portfolio) -> list[str]:
    desk, notes = portfolio.desk, []
    tested = {symbol: one for symbol, one in summary["instruments"].items() if one["tested_bars"]}
    gains = sorted(((one["gain"], symbol) for symbol, one in tested.items()), reverse=True)
    total, few = sum(gain for gain, _ in gains), gains[: max(round(FEW_SHARE * len(gains)), 1)]
    if (
        len(gains) > 2
        and summary["evidence"]["t_net"] > 1
        and 0 < total < sum(gain for gain, _ in few) / 0.75
    ):
        share = formats.percent(sum(gain for gain, _ in few) / total)
        names = listed((symbol for _, symbol in few), _NAMED_AT_MOST)
        notes.append(
            f"A few instruments carry the result: {names} earned {share} of the gain of all {len(gains):,}."
        )
    ends = [int(listing.time[-1]) for listing in desk.listings]
    if desk.universe.several and max(ends) - min(ends) <= min(gone_after(desk.bar_ns), 16 * desk.bar_ns):
        notes.append(
            "No instrument ever delists. If these were chosen because they still trade, survivorship "
            "flatters every long position, the baselines' too."
        )
    return notes


def halt_note(portfolio: Portfolio, judged: range) -> list[str]:
    """Names the positions that were closed as delisted, in instruments that came back."""
    desk, escaped, symbols = portfolio.desk, 0.0, dict[str, None]()
    for brief, holdings in zip(portfolio.briefs, portfolio.holdings, strict=True):
        stretch = brief.stretch
        for moment, k in np.argwhere(stretch.written_off & ~stretch.arrives & (holdings.exposure != 0)):
            row = stretch.rows[moment, k]
            if stretch.window[moment] in judged and row < desk.listings[k].rows.stop - 1:
                escaped += holdings.exposure[moment, k] * desk.market.steps[row, STEP.move]
                symbols[desk.universe.symbols[k]] = None
    if not symbols:
        return []
    return [
        f"{listed(symbols, _NAMED_AT_MOST)} fell silent and later traded again. Each position was closed "
        "at its last price, which a halt does not allow. Holding on to the next close would have changed "
        f"equity by about {formats.gain(escaped)}."
    ]


def training_notes(members: dict[str, Any]) -> list[str]:
    """`members` is the summary's block of that name."""
    notes, dropped = [], members["dropped"]
    if dropped:
        named = "; ".join(
            f"fold {member['fold']}, seed {member['seed']}" for member in dropped[:_NAMED_AT_MOST]
        )
        more = "; and more" if len(dropped) > _NAMED_AT_MOST else ""
        notes.append(
            f"Dropped because training diverged: {len(dropped):,} of {members['count']:,} members "
            f"({named}{more}). The results leave them out, and a fold's other seeds share the capital."
        )
    if members["recoveries"]:
        notes.append(
            f"Training diverged {formats.plural(members['recoveries'], 'time')}; "
            "each time, that member went back to its last good snapshot."
        )
    return notes


def better_baselines(summary: Mapping[str, Any]) -> list[str]:
    """An edge over chance need not be one over a simple rule. A lead lost in rounding does not count."""
    own = round(summary["test"]["sharpe"] or 0.0, 2)
    sharpes = {name: one["sharpe"] for name, one in summary["baselines"].items() if one["sharpe"] is not None}
    better = [
        f"{name.replace('_', '-')} ({formats.number(sharpes[name])})"
        for name in sorted(sharpes, key=lambda name: -sharpes[name])
        if round(sharpes[name], 2) > own
    ]
    some = "a baseline" if len(better) == 1 else f"{len(better)} baselines"
    return [f"On the same bars, {some} had a higher Sharpe ratio: {', '.join(better)}."] if better else []
