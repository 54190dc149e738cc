"""From the members' tracks to everything that the user reads."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agent.account.costs import Costs
from agent.account.ensemble import Ensemble, join, rows_from
from agent.account.trades import TradeBook
from agent.core.members import Member, Trained
from agent.core.track import COOLING, Track
from agent.data.bars import Bars, Floats, iso_stamps
from agent.data.features import Market
from agent.data.folds import Fold
from agent.data.steps import STEP
from agent.evaluation import baselines, notes, stress
from agent.evaluation.statistics import bars_per_year, performance, performance_with_interval
from agent.evaluation.verdict import Evidence, sentence
from agent.io import formats
from agent.io.outputs import moments, plain

MIN_JUDGED = 16  # bars; fewer than this are not judged at all


@dataclass(frozen=True, eq=False)
class Training:
    """Where an ensemble came from. Members are fold-major, `seeds` to a fold."""

    members: Sequence[Member]
    trained: Trained
    seeds: int

    @property
    def folds(self) -> list[Fold]:
        return [member.windows[0] for member in self.members[:: self.seeds]]

    def summary(self) -> dict[str, Any]:
        dropped = np.flatnonzero(self.trained.dropped)
        return {
            "count": len(self.members),
            "recoveries": int(self.trained.recoveries.sum()),
            "dropped": [{"member": k, "fold": k // self.seeds, "seed": k % self.seeds} for k in dropped],
        }


@dataclass(frozen=True, eq=False)
class Assessment:
    """An ensemble's results over `ensemble.span`.

    The verdict and the headline use the bars from `verdict_from` on. `seen` says what is wrong with
    those before it: they were "tuned on" or "trained on". rivals: the baselines' tracks over the span.
    """

    bars: Bars
    steps: Floats
    ensemble: Ensemble
    isv_row: NDArray[np.float32]
    rivals: dict[str, Track]
    verdict_from: int = 0
    seen: str = "tuned on"
    training: Training | None = None

    @property
    def judged(self) -> range:
        """The bars behind the verdict. There may be none."""
        span = self.ensemble.span
        later = range(max(span.start, self.verdict_from), span.stop)
        return later if len(later) >= min(MIN_JUDGED, len(span)) > 1 else range(span.stop, span.stop)

    @property
    def sentence(self) -> str:
        return self.summary["sentence"]

    @cached_property
    def equity(self) -> pd.DataFrame:
        """What `equity.csv` holds: a row for each bar of the span."""
        span, windows, track = self.ensemble.span, self.ensemble.windows, self.ensemble.track
        return pd.DataFrame(
            {
                "timestamp": moments(self.bars.time[span.start : span.stop], self.bars.utc),
                "fold": np.repeat(np.arange(len(windows)), [len(window) for window in windows]),
                "target_exposure": track.target,
                "equity": track.equity,
            }
        )

    @cached_property
    def trades(self) -> pd.DataFrame:
        """What `trades.csv` holds."""
        return self._book.frame(self.bars)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The results in `summary.json`, in JSON's own types. An undefined figure is None."""
        costs, track, seeds = Costs.of(self.isv_row), self._judged_rows(self.ensemble.track), self._seeds()
        market = self.steps[self.judged.start : self.judged.stop, STEP.move]
        evidence = Evidence.of(track, market, [seed["trades"] for seed in seeds])
        test, stresses = self._headline(), self._stress(costs)
        summary: dict[str, Any] = {
            "verdict": evidence.verdict if self.judged else "no_edge",
            "sentence": self._sentence(evidence, test["sharpe"], costs, stresses["break_even_cost_bps"]),
            "notes": notes.account_notes(self.ensemble),
            "evidence": asdict(evidence),
            "costs": asdict(costs),
            "test": test,
            "baselines": {name: self._baseline(rival) for name, rival in self.rivals.items()},
            "stress": stresses,
            "limits": self._limits(),
            "folds": self._folds(),
            "seeds": seeds,
        }
        summary["notes"] += notes.beaten_note(summary)
        if self.training is not None:
            summary["members"] = self.training.summary()
            summary["notes"] += notes.training_notes(summary["members"])
        return plain(summary)

    @cached_property
    def _book(self) -> TradeBook:
        return TradeBook(self.ensemble)

    @property
    def _time(self) -> NDArray[np.int64]:
        return self.bars.time[self.judged.start : self.judged.stop]

    def _judged_rows(self, track: Track) -> Track:
        return rows_from(track, self.judged.start - self.ensemble.span.start)

    def _figures(self, track: Track) -> dict[str, float]:
        return performance(self._judged_rows(track), self._time)

    def _extent(self, window: range) -> dict[str, Any]:
        first, last = self.ends(window) if window else (None, None)
        return {"bars": len(window), "first_timestamp": first, "last_timestamp": last}

    def ends(self, window: range) -> tuple[str, str]:
        """The stamps of a window's first and last bar."""
        first, last = iso_stamps(self.bars.time[[window[0], window[-1]]], self.bars.utc).tolist()
        return first, last

    def _sentence(self, evidence: Evidence, sharpe: float, costs: Costs, break_even: float) -> str:
        if not self.judged:
            return (
                f"No edge can be claimed: fewer than {MIN_JUDGED} bars come after those {self.seen}, "
                f"which prove nothing, so give later bars (this run assumed {costs})."
            )
        bars = f"{formats.count(len(self.judged))} unseen bars"
        if self.judged != self.ensemble.span:
            bars += f" (only those after {self.ends(range(self.judged.start))[1]}, the last bar {self.seen})"
        return sentence(evidence, sharpe, bars, costs, break_even)

    def _headline(self) -> dict[str, Any]:
        return {
            **self._extent(self.judged),
            "bars_left_out": len(self.ensemble.span) - len(self.judged),
            "bars_per_year": bars_per_year(self._time) if self.judged else math.nan,
            **performance_with_interval(self._judged_rows(self.ensemble.track), self._time),
            **self._book.tally(self._book.closed_after(self.judged.start)),
        }

    def _baseline(self, track: Track) -> dict[str, float]:
        book = TradeBook(Ensemble([self.ensemble.span], [{0: track}]))
        figures = performance_with_interval(self._judged_rows(track), self._time)
        return figures | book.tally(book.closed_after(self.judged.start))

    def _stress(self, costs: Costs) -> dict[str, Any]:
        def late(track: Track, window: range) -> Track:
            return stress.one_bar_late(
                track, self.steps[window.start : window.stop], self.isv_row, self.ensemble.close
            )

        doubled = self.ensemble.altered(lambda track, _: stress.with_extra_cost(track, costs.rate))
        return {
            "break_even_cost_bps": stress.break_even_bps(self._judged_rows(self.ensemble.track), costs),
            "double_cost": self._figures(doubled),
            "one_bar_late": self._figures(self.ensemble.altered(late)),
        }

    def _limits(self) -> dict[str, float]:
        """How often each limit acted, over the judged bars of all accounts."""
        flags = [
            track.flags[max(self.judged.start - window.start, 0) :]
            for window, accounts in zip(self.ensemble.windows, self.ensemble.accounts, strict=True)
            for track in accounts.values()
        ]
        cooling = sum(np.count_nonzero(part & COOLING) for part in flags) / max(sum(map(len, flags)), 1)
        return self._book.limits(self.judged.start) | {"cooldown": cooling}

    def _folds(self) -> list[dict[str, Any]]:
        book, ensemble = self._book, self.ensemble
        tallies = book.tallies("fold", range(len(ensemble.windows)), book.columns["closed"])
        return [
            {
                "fold": fold,
                **self._extent(window),
                "judged_bars": len(range(max(window.start, self.judged.start), window.stop)),
                "seeds": len(ensemble.accounts[fold]),
                **performance(ensemble.folds[fold], self.bars.time[window.start : window.stop]),
                **tallies[fold],
            }
            for fold, window in enumerate(ensemble.windows)
        ]

    def _seeds(self) -> list[dict[str, Any]]:
        seeds = self.ensemble.seeds
        tallies = self._book.tallies("seed", seeds, self._book.closed_after(self.judged.start))
        return [
            {"seed": seed, **self._figures(self.ensemble.seed_track(seed)), **tally}
            for seed, tally in zip(seeds, tallies, strict=True)
        ]


def assess(
    bars: Bars,
    market: Market,
    members: Sequence[Member],
    trained: Trained,
    tracks: Sequence[Track],
    seeds: int,
    verdict_from: int = 0,
) -> Assessment:
    """A walk-forward study's results, beside buy-and-hold and a ridge regression.

    Members are fold-major, `seeds` to a fold. The last fold's, if it is among them, come last and have
    no tracks.
    """
    isv_row, policies, firsts = members[0].isv, trained.policies, range(0, len(tracks), seeds)
    ensemble = Ensemble.of([members[k].windows[0].test for k in firsts], tracks, trained.dropped)
    ridge = [
        baselines.ridge(market, members[k].windows[0], (policies.mean[k], policies.scale[k]), isv_row)
        for k in firsts
    ]
    result = assess_accounts(bars, market, ensemble, isv_row, verdict_from)
    rivals = result.rivals | {"ridge": join(ridge)}
    return replace(result, rivals=rivals, training=Training(members, trained, seeds))


def assess_accounts(
    bars: Bars,
    market: Market,
    ensemble: Ensemble,
    isv_row: NDArray[np.float32],
    verdict_from: int = 0,
    seen: str = "tuned on",
) -> Assessment:
    """Any ensemble's results, beside buy-and-hold."""
    steps = market.steps[ensemble.span.start : ensemble.span.stop]
    holding = baselines.buy_and_hold(steps, isv_row, ensemble.close)
    return Assessment(bars, market.steps, ensemble, isv_row, {"buy_and_hold": holding}, verdict_from, seen)
