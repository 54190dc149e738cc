"""From an account and its rivals to everything that the user reads."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from agent.account import statement
from agent.account.curve import Curve
from agent.account.desk import Desk
from agent.account.period import Brief, Period
from agent.account.portfolio import Portfolio, run_accounts, seeds_alone
from agent.account.rules import Rules
from agent.account.trades import TradeBook
from agent.core.track import COOLING
from agent.dataset.bars import Ints
from agent.dataset.doubts import Doubt
from agent.evaluation import breakdown, stress
from agent.evaluation.baselines import buy_and_hold
from agent.evaluation.breakdown import Training
from agent.evaluation.findings import Verdict
from agent.evaluation.statistics import bars_per_year, performance, performance_with_interval
from agent.evaluation.verdict import judge, judged_window
from agent.io.outputs import moments, plain
from agent.io.threads import in_threads

if TYPE_CHECKING:
    from agent.backend import Backend


@dataclass(frozen=True, eq=False)
class Assessment:
    """An account's results over `portfolio.span`, in moments of the calendar.

    late: the same account, every order a bar later. unrounded: the same without lots, if it has them.
    seeds: an account for each seed alone. rivals: the baselines. doubts, inherited: see `judge`.
    The verdict and the headline use the moments from `verdict_from` on. `seen` says what is wrong with
    those before it: they were "tuned on" or "trained on".
    """

    periods: Sequence[Period]
    portfolio: Portfolio
    late: Portfolio
    unrounded: Portfolio | None
    seeds: Mapping[int, Portfolio]
    rivals: Mapping[str, Portfolio]
    doubts: Sequence[Doubt] = ()
    inherited: Sequence[Doubt] = ()
    verdict_from: int = 0
    seen: str = "tuned on"
    training: Training | None = None

    @property
    def desk(self) -> Desk:
        return self.portfolio.desk

    @property
    def rules(self) -> Rules:
        return self.periods[0].rules

    @property
    def judged(self) -> range:
        """The moments behind the verdict. There may be none."""
        return judged_window(self.portfolio, self.verdict_from)

    @property
    def judged_time(self) -> Ints:
        return self.desk.time[self.judged.start : self.judged.stop]

    def judged_part(self, portfolio: Portfolio) -> Curve:
        return portfolio.curve[self.judged.start - portfolio.span.start :]

    def ends(self, window: range) -> tuple[str, str]:
        """The stamps of a window's first and last moment."""
        return self.desk.universe.stamp(window[0]), self.desk.universe.stamp(window[-1])

    @cached_property
    def verdict(self) -> Verdict:
        """The trades that count are the median seed's, since netting hides how often each one trades."""
        counts = [
            np.count_nonzero(book.closed_after(self.judged.start)) for book in self._seed_books.values()
        ]
        trades = float(np.median(counts)) if counts else 0.0
        return judge(self.portfolio, self.verdict_from, self.doubts, self.inherited, trades)

    @cached_property
    def _seed_books(self) -> dict[int, TradeBook]:
        return dict(zip(self.seeds, in_threads(TradeBook, self.seeds.values()), strict=True))

    @cached_property
    def equity(self) -> pd.DataFrame:
        """What `equity.csv` holds: a row for each moment of the span."""
        portfolio, lengths = self.portfolio, [len(period.stretch.window) for period in self.periods]
        return pd.DataFrame(
            {
                "timestamp": moments(portfolio.time, self.desk.universe.utc),
                "fold": np.repeat(np.arange(len(lengths)), lengths),
                "target_exposure": portfolio.curve.target,
                "equity": portfolio.curve.equity,
            }
        )

    @cached_property
    def book(self) -> TradeBook:
        return TradeBook(self.portfolio)

    def tables(self) -> dict[str, pd.DataFrame]:
        """What each CSV file holds, by its name."""
        curves = {name: rival.curve.equity for name, rival in self.rivals.items()}
        return {
            "equity": self.equity,
            "trades": self.book.frame(),
            "positions": statement.positions(self.portfolio),
            "baselines": pd.DataFrame({"timestamp": self.equity["timestamp"], **curves}),
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures of `summary.json`, in JSON's own types. An undefined figure is None."""
        books = self._seed_books
        seeds = [{"seed": seed, **self._figures(self.seeds[seed], book)} for seed, book in books.items()]
        fills = Counter(self.desk.fill(k) for k in range(len(self.desk.listings)))
        summary: dict[str, Any] = {
            "verdict": self.verdict.outcome,
            "fill": fills.most_common(1)[0][0],
            "evidence": asdict(self.verdict.evidence),
            "costs": asdict(self.rules.costs),
            "test": self._headline(),
            "account": self._account(),
            "baselines": {
                name: self._figures(rival, TradeBook(rival), True) for name, rival in self.rivals.items()
            },
            "stress": self._stress(),
            "limits": self._limits(list(books.values())),
            "folds": self._folds(),
            "seeds": seeds,
            "instruments": breakdown.instruments(self.portfolio, self.judged, self.book, self.doubts),
        }
        if self.training is not None:
            summary["intervals"] = self.training.intervals(self.seeds)
            summary["members"] = self.training.summary()
        return plain(summary)

    def _figures(self, portfolio: Portfolio, book: TradeBook, interval: bool = False) -> dict[str, float]:
        measure = performance_with_interval if interval else performance
        figures = measure(self.judged_part(portfolio), self.judged_time)
        return figures | book.tally(book.closed_after(self.judged.start))

    def _extent(self, window: range) -> dict[str, Any]:
        first, last = self.ends(window) if window else (None, None)
        return {"bars": len(window), "first_timestamp": first, "last_timestamp": last}

    def _headline(self) -> dict[str, Any]:
        return {
            **self._extent(self.judged),
            "bars_left_out": len(self.portfolio.span) - len(self.judged),
            "bars_per_year": bars_per_year(self.judged_time) if self.judged else math.nan,
            **self._figures(self.portfolio, self.book, interval=True),
        }

    def _account(self) -> dict[str, Any]:
        rules, curve = self.rules, self.judged_part(self.portfolio)
        facts = {
            "ruined": bool(self.portfolio.curve.ruined.any()),
            "netting": rules.netting,
            "target_volatility": rules.target_volatility or None,
            "capital": rules.capital or None,
            "cash_rate": rules.cash_rate,
        }
        if not self.judged:
            return facts
        flows = statement.statement(self.portfolio, self.judged.start, self.unrounded)
        return facts | flows | {"months": statement.by_month(curve.net, self.judged_time)}

    def _stress(self) -> dict[str, Any]:
        curve, time = self.judged_part(self.portfolio), self.judged_time
        # Ruin cuts the last loss short, and ends the decisions: adding the costs back would invent a gain.
        free = curve[:0] if curve.ruined.any() else curve.paying(-curve.cost)
        return {
            "break_even_cost_bps": stress.break_even_bps(curve),
            "before_costs": performance(free, time),
            "double_cost": performance(curve.paying(curve.cost), time),
            "one_bar_late": performance(self.judged_part(self.late), time),
        }

    def _limits(self, books: Sequence[TradeBook]) -> dict[str, float]:
        """How often each limit acted on the judged bars. The cap and the cooldown are each seed's own."""
        counts = sum((Counter(book.limits(self.judged.start)) for book in books), Counter[str]())
        cooling = [
            (view.flags & COOLING != 0)[rows][period.stretch.live[rows]]
            for period in self.periods
            for rows in [slice(max(self.judged.start - period.stretch.window.start, 0), None)]
            for view in period.views.values()
        ]
        return {
            **{name: counts[name] / max(counts["trades"], 1) for name in ("kelly_cap", "kelly_warm_up")},
            "stops": self.book.limits(self.judged.start)["stops"],
            "cooldown": sum(map(np.count_nonzero, cooling)) / max(sum(map(len, cooling)), 1),
        }

    def _folds(self) -> list[dict[str, Any]]:
        tallies = self.book.tallies("fold", range(len(self.periods)), self.book.closed_after(-1))
        return [
            {
                "fold": fold,
                **self._extent(window := period.stretch.window),
                "judged_bars": len(range(max(window.start, self.judged.start), window.stop)),
                "seeds": len(period.tracks),
                **performance(self.portfolio.curves[fold], period.stretch.time),
                **tallies[fold],
            }
            for fold, period in enumerate(self.periods)
        ]


def assess(
    periods: Sequence[Period],
    backend: "Backend",
    rivals: Mapping[str, Sequence[Brief]] | None = None,
    **context: Any,
) -> Assessment:
    """The account of these periods, beside buy-and-hold and any other `rivals`.

    `context` gives the `Assessment` its `doubts`, `inherited`, `verdict_from`, `seen` and `training`.
    """
    own = [period.brief() for period in periods]
    rivals = {"buy_and_hold": [buy_and_hold(periods)], **(rivals or {})}
    briefs = {"own": own, "late": [brief.late() for brief in own], **rivals}
    if periods[0].rules.capital:
        briefs["unrounded"] = [brief._replace(rules=replace(brief.rules, capital=0.0)) for brief in own]
    accounts, seeds = run_accounts(briefs, backend), seeds_alone(periods, backend)
    others = {name: accounts[name] for name in rivals}
    return Assessment(
        periods, accounts["own"], accounts["late"], accounts.get("unrounded"), seeds, others, **context
    )
