"""What a model carries of its run's test."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from agent.dataset.doubts import Doubt
from agent.evaluation.findings import Verdict
from agent.ledger.holdings import Holdings


@dataclass(frozen=True)
class RunVerdict:
    """outcome: the summary's `verdict`. doubts: those that blocked it. ruined: the test lost everything.

    largest_orders: the most that the test had on order at once, over its equity. None is unknown.
    """

    outcome: str | None = None
    doubts: tuple[Doubt, ...] = ()
    ruined: bool = False
    largest_orders: float | None = None

    @classmethod
    def of(cls, verdict: Verdict, holdings: Holdings) -> "RunVerdict":
        largest = float(np.abs(holdings.target - holdings.exposure).sum(1).max())
        doubts = (verdict.doubt,) if verdict.doubt else ()
        return cls(verdict.outcome, doubts, verdict.ruined_at is not None, largest)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"doubts": [doubt.to_json() for doubt in self.doubts]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "RunVerdict":
        return cls(**{**stored, "doubts": tuple(map(Doubt.from_json, stored["doubts"]))})
