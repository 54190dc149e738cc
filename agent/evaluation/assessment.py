"""An account's backtest beside its baselines and stress tests: its verdict, figures and tables."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from agent.dataset.bars import Ints
from agent.dataset.benchmark import require_benchmark
from agent.dataset.dataset import Dataset
from agent.dataset.doubts import Doubt
from agent.evaluation import breakdown, stress
from agent.evaluation.backtest_series import series_of
from agent.evaluation.baselines import buy_and_hold
from agent.evaluation.borrow import free_shorts
from agent.evaluation.breakdown import Training
from agent.evaluation.capacity import capacity
from agent.evaluation.findings import FreeShorts, Verdict
from agent.evaluation.forecast_skill import ForecastSkill, forecast_values
from agent.evaluation.risk import benchmark_figures, limit_figures, risk_figures
from agent.evaluation.series import BarSeries
from agent.evaluation.statistics import (
    bars_per_year,
    information_ratio,
    performance,
    performance_with_interval,
)
from agent.evaluation.tries import OtherTries, counting_tries
from agent.evaluation.verdict import judge, judged_window
from agent.io.outputs import as_datetimes, plain
from agent.io.threads import in_threads, threads
from agent.ledger import statement
from agent.ledger.backtest import Backtest, BacktestSpec, backtest
from agent.ledger.curve import Curve
from agent.ledger.flags import COOLING
from agent.ledger.trades import TradeBook

_SECTIONS = {"benchmark": benchmark_figures, "risk": risk_figures, "capacity": capacity}


@dataclass(frozen=True, eq=False)
class Assessment:
    """late: the same account with every order a bar later. unrounded: the same without lots, if it has them.

    seeds: an account for each seed alone. doubts, inherited: see `judge`.
    verdict_from: the time index at which the verdict and the headline figures start.
    seen: why earlier bars do not count: they were "tuned on" or "trained on".
    """

    backtest: Backtest
    late: Backtest
    unrounded: Backtest | None
    seeds: Mapping[int, Backtest]
    baselines: Mapping[str, Backtest]
    doubts: Sequence[Doubt] = ()
    inherited: Sequence[Doubt] = ()
    verdict_from: int = 0
    seen: str = "tuned on"
    training: Training | None = None
    other_tries: OtherTries | None = None

    @property
    def dataset(self) -> Dataset:
        return self.backtest.dataset

    @property
    def judged(self) -> range:
        """The time indexes behind the verdict. There may be none."""
        return judged_window(self.backtest, self.verdict_from)

    @property
    def judged_time(self) -> Ints:
        return self.dataset.time[self.judged.start : self.judged.stop]

    def judged_part(self, account: Backtest) -> Curve:
        return account.curve[self.judged.start - account.span.start :]

    def ends(self, span: range) -> tuple[str, str]:
        """The first and the last timestamp of some time indexes."""
        return self.dataset.timestamp(span[0]), self.dataset.timestamp(span[-1])

    @cached_property
    def verdict(self) -> Verdict:
        """The trades that count are the median seed's, since netting hides how often each one trades."""
        counts = [book.closed_after(self.judged.start).sum() for book in self._seed_books.values()]
        trades = float(np.median(counts)) if counts else None
        verdict = judge(self.backtest, self.verdict_from, self.doubts, self.inherited, trades)
        return counting_tries(verdict, self.series, self.other_tries) if self.other_tries else verdict

    @cached_property
    def series(self) -> BarSeries:
        return series_of(self.backtest, self.judged.start)

    @cached_property
    def free_shorts(self) -> FreeShorts | None:
        return free_shorts(self.backtest, self.judged)

    @cached_property
    def book(self) -> TradeBook:
        return TradeBook(self.backtest)

    @cached_property
    def skill(self) -> ForecastSkill:
        return ForecastSkill(self.backtest, self.judged.start)

    @cached_property
    def equity(self) -> pd.DataFrame:
        """What `equity.csv` holds: a row for each time of the backtest."""
        curve, lengths = self.backtest.curve, [len(spec.window.span) for spec in self.backtest.specs]
        return pd.DataFrame(
            {
                "timestamp": as_datetimes(self.backtest.time, self.dataset.utc),
                "fold": np.repeat(np.arange(len(lengths)), lengths),
                "target_exposure": curve.target,
                "equity": curve.equity,
            }
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """What each CSV file holds, by its name."""
        curves = {name: baseline.curve.equity for name, baseline in self.baselines.items()}
        forecast = forecast_values(self.backtest)[self.backtest.has_bar]
        return {
            "equity": self.equity,
            "trades": self.book.frame(),
            "positions": statement.positions(self.backtest).assign(forecast=forecast),
            "baselines": pd.DataFrame({"timestamp": self.equity["timestamp"], **curves}),
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures of `summary.json`, in JSON's own types. An undefined figure is None."""
        with threads() as pool:
            coming = {
                name: pool.submit(figures, self.backtest, self.judged.start)
                for name, figures in _SECTIONS.items()
                if self.judged
            }
            skill, seeds = pool.submit(lambda: self.skill.summary()), pool.submit(self._seeds)
            others = pool.map(self._baseline, self.baselines.values())
            instruments = breakdown.instruments(self.backtest, self.judged, self.book, self.doubts)
            headline, account, baselines = self._headline(), self._account(), list(others)
            sections = {name: coming[name].result() if self.judged else None for name in _SECTIONS}
            forecast, by_seed = skill.result(), seeds.result()
        summary: dict[str, Any] = {
            "verdict": self.verdict.outcome,
            "fill": Counter(one["fill"] for one in instruments.values()).most_common(1)[0][0],
            "evidence": asdict(self.verdict.evidence),
            "costs": asdict(self.dataset.costs),
            "test": headline,
            "forecast": forecast,
            "account": account,
            "baselines": dict(zip(self.baselines, baselines, strict=True)),
            "stress": self._stress(),
            "limits": self._limits() | limit_figures(self.backtest, self.judged.start),
            **sections,
            "folds": self._folds(),
            "seeds": by_seed,
            "instruments": instruments,
        }
        if tries := self.verdict.tries:
            summary["tries"] = {"count": tries.count, **asdict(tries)}
        if self.training is not None:
            summary["intervals"] = self.training.intervals(self.seeds)
            summary["members"] = self.training.summary()
        return plain(summary)

    @cached_property
    def _seed_books(self) -> dict[int, TradeBook]:
        return dict(zip(self.seeds, in_threads(TradeBook, self.seeds.values()), strict=True))

    def _seeds(self) -> list[dict[str, Any]]:
        books = self._seed_books
        return [{"seed": seed, **self._figures(self.seeds[seed], books[seed])} for seed in books]

    def _performance(self, curve: Curve, interval: bool = False) -> dict[str, float]:
        """Of any curve over the judged bars. Under a benchmark it has an information ratio too."""
        figures = (performance_with_interval if interval else performance)(curve, self.judged_time)
        if self.backtest.constraints.benchmark:
            against = replace(curve, benchmark=self.judged_part(self.backtest).benchmark)
            figures["information_ratio"] = information_ratio(against, self.judged_time) if curve else math.nan
        return figures

    def _figures(self, account: Backtest, book: TradeBook, interval: bool = False) -> dict[str, float]:
        trades = book.tally(book.closed_after(self.judged.start))
        return self._performance(self.judged_part(account), interval) | trades

    def _baseline(self, account: Backtest) -> dict[str, Any]:
        figures = self._figures(account, TradeBook(account), interval=True)
        verdict = judge(account, self.verdict_from, self.doubts, trades=figures["trades"])
        relative = benchmark_figures(account, self.judged.start) if self.judged else None
        return {**figures, "verdict": verdict.outcome} | ({"benchmark": relative} if relative else {})

    def _extent(self, span: range) -> dict[str, Any]:
        first, last = self.ends(span) if span else (None, None)
        return {"bars": len(span), "first_timestamp": first, "last_timestamp": last}

    def _headline(self) -> dict[str, Any]:
        return {
            **self._extent(self.judged),
            "bars_left_out": len(self.backtest.span) - len(self.judged),
            "bars_per_year": bars_per_year(self.judged_time) if self.judged else math.nan,
            **self._figures(self.backtest, self.book, interval=True),
        }

    def _account(self) -> dict[str, Any]:
        constraints = self.backtest.constraints
        facts = {
            "ruined": bool(self.backtest.curve.ruined.any()),
            "netting": constraints.netting,
            "target_volatility": constraints.target_volatility or None,
            "capital": constraints.capital or None,
            "cash_rate": constraints.cash_rate,
        }
        if not self.judged:
            return facts
        flows = statement.statement(self.backtest, self.judged.start, self.unrounded)
        months = statement.by_month(self.judged_part(self.backtest).net, self.judged_time)
        return facts | flows | {"months": months}

    def _stress(self) -> dict[str, Any]:
        curve = self.judged_part(self.backtest)
        # Ruin cuts the last loss short, and ends the decisions: adding the costs back would invent a gain.
        free = curve[:0] if curve.ruined.any() else curve.paying(-curve.cost)
        return {
            "break_even_cost_bps": stress.break_even_bps(curve),
            "before_costs": self._performance(free),
            "double_cost": self._performance(curve.paying(curve.cost)),
            "one_bar_late": self._performance(self.judged_part(self.late)),
        }

    def _limits(self) -> dict[str, float]:
        """How often each limit acted on the judged bars. The cap and the cooldown are each seed's own."""
        first = self.judged.start
        counts = sum((Counter(book.limits(first)) for book in self._seed_books.values()), Counter[str]())
        cooling = bars = 0
        for spec in self.backtest.specs:
            judged_bars = spec.window.has_bar & (np.array(spec.window.span) >= first)[:, None]
            for member in spec.forecast.members.values():
                cooling += int(np.sum(judged_bars & (member.flags & COOLING != 0)))
                bars += int(judged_bars.sum())
        return {
            **{name: counts[name] / max(counts["trades"], 1) for name in ("kelly_cap", "kelly_warm_up")},
            "stops": self.book.limits(first)["stops"],
            "cooldown": cooling / max(bars, 1),
        }

    def _folds(self) -> list[dict[str, Any]]:
        specs = self.backtest.specs
        tallies = self.book.tallies("fold", range(len(specs)), self.book.closed_after(-1))
        return [
            {
                "fold": fold,
                **self._extent(span := spec.window.span),
                "judged_bars": len(range(max(span.start, self.judged.start), span.stop)),
                "seeds": len(spec.forecast.members),
                **performance(self.backtest.curves[fold], spec.window.time),
                **tallies[fold],
            }
            for fold, spec in enumerate(specs)
        ]


def assess(
    specs: Sequence[BacktestSpec],
    baselines: Mapping[str, Sequence[BacktestSpec]] | None = None,
    **context: Any,
) -> Assessment:
    """Backtest these windows, beside buy-and-hold and any other `baselines`.

    `context` gives the `Assessment` its `doubts`, `inherited`, `verdict_from`, `seen` and `training`.
    """
    if name := specs[0].constraints.benchmark:
        require_benchmark(
            specs[0].window.dataset, name, range(specs[0].window.span.start, specs[-1].window.span.stop)
        )
    baselines = {"buy_and_hold": [buy_and_hold(specs)], **(baselines or {})}
    seeds = sorted({seed for spec in specs for seed in spec.forecast.members})
    with threads() as pool:
        own, late = pool.submit(_with_curve, specs), pool.submit(_with_curve, (one.late() for one in specs))
        alone = pool.map(lambda seed: _with_curve(spec.seed_alone(seed) for spec in specs), seeds)
        others = pool.map(_with_curve, baselines.values())
        unrounded = (
            backtest([spec.without_lots() for spec in specs]) if specs[0].constraints.capital else None
        )
        by_seed, by_name = dict(zip(seeds, alone, strict=True)), dict(zip(baselines, others, strict=True))
        return Assessment(own.result(), late.result(), unrounded, by_seed, by_name, **context)


def _with_curve(specs: Iterable[BacktestSpec]) -> Backtest:
    """Their backtest. Its curve is worked out now, in this thread, and not later by several that read it."""
    account = backtest(list(specs))
    _ = account.curve
    return account
