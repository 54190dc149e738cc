"""What the variants' scores show: the cause, the p-value, and what each feature adds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from agent.evaluation.findings import T_NEEDED
from agent.evaluation.statistics import newey_west_t
from agent.explanation.scores import VariantScore
from agent.explanation.variants import COLUMN, COSTS, FAMILY, MODEST, PLANTED, REAL, SHUFFLED, STEPS, Variant

CAUSES = ("doubtful_data", "edge", "many_tries", "costs", "undertrained", "too_few_bars", "nothing")


@dataclass(frozen=True)
class VariantResults:
    """The score of every variant."""

    scores: Mapping[Variant, VariantScore]

    @property
    def real(self) -> VariantScore:
        return self.scores[Variant(REAL)]

    def of(self, kind: str, value: Any = None) -> list[tuple[Variant, VariantScore]]:
        """The variants of a kind, or only those with this value."""
        return [
            pair for pair in self.scores.items() if pair[0].kind == kind and value in (None, pair[0].value)
        ]

    def shows_edge(self, kind: str, value: Any = None) -> bool:
        """Whether most of those variants do."""
        edges = [score.edge for _, score in self.of(kind, value)]
        return 2 * sum(edges) > len(edges)

    def cause(self, doubtful: bool, has_edge: bool, lucky: bool = False) -> str:
        """The first that holds. The run's own verdict says whether the first three do."""
        missed = not self.shows_edge(PLANTED, MODEST)
        holds = (doubtful, has_edge, lucky, self.shows_edge(COSTS, 0), self.shows_edge(STEPS), missed, True)
        return CAUSES[holds.index(True)]

    def ladder(self, own_bps: float) -> list[tuple[float, VariantScore]]:
        """Each cost of an order, the run's own among them, from the cheapest."""
        levels = [(variant.value, score) for variant, score in self.of(COSTS)]
        return sorted([*levels, (own_bps, self.real)], key=lambda level: level[0])

    def dearest(self, own_bps: float) -> float | None:
        """The highest cost with an edge. Most levels up to it must show one, or it is taken for luck."""
        costs, edges = zip(*((bps, score.edge) for bps, score in self.ladder(own_bps)), strict=True)
        steady = [bps for k, bps in enumerate(costs) if edges[k] and 2 * sum(edges[: k + 1]) > k + 1]
        return max(steady, default=None)

    @property
    def strengths(self) -> list[float]:
        """The Sharpe ratios that were planted, from the weakest."""
        return sorted({variant.value for variant, _ in self.of(PLANTED)})

    @property
    def weakest(self) -> float | None:
        """The weakest that was found. Below one that was missed, that takes the many tries of `MODEST`."""
        found = takewhile(lambda sharpe: self.shows_edge(PLANTED, sharpe), reversed(self.strengths))
        return min([*found, *[MODEST] * self.shows_edge(PLANTED, MODEST)], default=None)

    @property
    def p_value(self) -> float:
        """(1 + shuffles at least as good) / (1 + shuffles), by the Sharpe ratio. Ruin is the worst."""
        real, *copies = (
            -math.inf if score.sharpe is None else score.sharpe
            for _, score in (*self.of(REAL), *self.of(SHUFFLED))
        )
        return (1 + sum(copy >= real for copy in copies)) / (1 + len(copies))

    @property
    def carriers(self) -> list[str]:
        """The families of features and the user's own without which it is clearly worse, by their gain."""
        gains = [*self.gains(FAMILY).items(), *self.gains(COLUMN).items()]
        clear = [(own["gain"] or 0, name) for name, own in gains if (own["t"] or 0) >= T_NEEDED]
        return [name for _, name in sorted(clear, reverse=True)]

    def gains(self, kind: str) -> dict[str, dict[str, float | None]]:
        """For each feature or family that was left out: the Sharpe ratio that it adds, and the t of that."""
        return {variant.value: _gain(self.real, without) for variant, without in self.of(kind)}


def _gain(whole: VariantScore, without: VariantScore) -> dict[str, float | None]:
    """Both accounts met the same bars, so their difference is tested, at equal risk."""
    gain = t = None
    if whole.sharpe is not None and without.sharpe is not None:
        gain, t = whole.sharpe - without.sharpe, newey_west_t(np.subtract(whole.blocks, without.blocks))
    return {"gain": gain, "t": t, "sharpe_without": without.sharpe}
