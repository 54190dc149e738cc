"""Trains a group of trials as the members of one population, and scores each of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from agent.account.desk import Desk
from agent.account.portfolio import Portfolio, run_accounts
from agent.config import Config
from agent.dataset.bars import Mask
from agent.dataset.doubts import Doubt
from agent.dataset.universe import Universe
from agent.errors import IsvAgentError, RunError
from agent.evaluation.statistics import performance
from agent.io.memory import memory_explained
from agent.study.fit import Engine
from agent.study.plan import Plan
from agent.study.record import Record
from agent.study.seal import walk_forward_sharpe
from agent.tuning.selection import shape_of
from agent.tuning.trials import FIGURES, Group, Score


@dataclass(frozen=True, eq=False)
class Bench:
    """What trials run on. config: the sweep's settings, which a trial's values change.

    engine: gives the engine for a piece of work, from the name of its checkpoints.
    """

    desk: Desk
    doubts: list[Doubt]
    config: Config
    engine: Callable[[str], Engine]
    planted: bool = False

    @classmethod
    def of(cls, universe: Universe, record: Record, engine: Callable[[str], Engine]) -> "Bench":
        return cls(*record.open_desk(universe), record.config, engine, record.data.built_in)

    def score(self, group: Group) -> list[Score]:
        """A score for each trial. If the group fails, each runs alone, so that one fault costs one trial."""
        try:
            with memory_explained():
                return self._score_together(group)
        except (
            RunError
        ):  # a full disk, a busy card or a signal: no trial's own fault, and the sweep can resume
            raise
        except Exception as error:  # a trial may fail in any way, and the sweep must go on
            failure = str(error) if isinstance(error, IsvAgentError) else f"{type(error).__name__}: {error}"
            failure = " ".join(failure.split())[:500]
        self._check_device(failure)
        if len(group) > 1:
            return [self.score([trial])[0] for trial in group]
        if group[0].number == 0:
            raise RunError(f"The defaults cannot be trained, so no trial would mean anything. {failure}")
        return [Score(error=failure)]

    def _score_together(self, group: Group) -> list[Score]:
        """Every trial has the seeds that `train` would give it, and no last fold, which has no test."""
        plans = [Plan(self.desk, self.config.updated(trial.values), with_model=False) for trial in group]
        engine, scores = self.engine(f"trials-{group[0].number:06d}-{len(group)}"), list[Score]()
        for outcomes in engine.fit_batches(plans):
            briefs = {k: [period.brief() for period in one.periods] for k, one in enumerate(outcomes)}
            accounts = run_accounts(briefs, engine.backend)
            scores += [_score(accounts[k], one.trained.dropped) for k, one in enumerate(outcomes)]
        return scores

    def _check_device(self, failure: str) -> None:
        """Some CUDA errors spoil the whole process, and every later trial would fail through no fault."""
        device = self.engine("").backend.device
        if device.type == "cuda":
            try:
                torch.cuda.synchronize(device)
            except RuntimeError:
                raise RunError(f"The GPU failed. {failure} Run the same command to go on.") from None


def _score(portfolio: Portfolio, dropped: Mask) -> Score:
    curve = portfolio.curve
    if dropped.all():
        return Score(error="Every member diverged.")
    if curve.ruined.any():
        return Score(error="Its account was ruined.")
    figures = performance(curve, portfolio.time) | shape_of(curve.excess)
    figures |= {"test_bars": len(curve), "dropped_members": int(dropped.sum())}
    figures["total_return"] = float(curve.equity[-1] - 1)  # one that outgrew any market still has its place
    objective, kept = walk_forward_sharpe(portfolio), {name: figures[name] for name in FIGURES}
    if not np.isfinite([objective, *kept.values()]).all():
        return Score(error="Its results are not finite.")
    return Score(objective, kept)
