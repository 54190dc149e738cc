"""Trains a group of trials as the members of one population, and scores each of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from agent.account.ensemble import Ensemble
from agent.config import Config
from agent.core.track import Track
from agent.data.bars import Bars
from agent.data.features import Market
from agent.errors import IsvAgentError, RunError
from agent.evaluation.statistics import performance
from agent.io.memory import memory_explained
from agent.study.fit import Engine
from agent.study.plan import plan_members
from agent.study.seal import walk_forward_sharpe
from agent.tuning.selection import shape_of
from agent.tuning.trials import FIGURES, Group, Score


@dataclass(frozen=True, eq=False)
class Bench:
    """What trials run on. config: the sweep's settings, which a trial's values change.

    engine: gives the engine for a piece of work, from the name of its checkpoints.
    """

    bars: Bars
    market: Market
    config: Config
    engine: Callable[[str], Engine]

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
        configs = [self.config.updated(trial.values) for trial in group]
        plans = [[m for m in plan_members(config, len(self.bars)) if m.windows[0].test] for config in configs]
        engine = self.engine(f"trials-{group[0].number:06d}-{len(group)}")
        folds = [member.windows[0].test for member in plans[0] if member.role.seed == 0]
        outcomes = engine.fit(self.market, plans, configs[0])
        return [self._figures(folds, outcome.tracks, outcome.trained.dropped) for outcome in outcomes]

    def _figures(self, folds: list[range], tracks: Sequence[Track], dropped: np.ndarray) -> Score:
        if dropped.all():
            return Score(error="Every member diverged.")
        ensemble = Ensemble.of(folds, tracks, dropped)
        span, track = ensemble.span, ensemble.track
        figures = performance(track, self.bars.time[span.start : span.stop]) | shape_of(track.net[:-1])
        figures |= {"test_bars": len(span), "dropped_members": int(dropped.sum())}
        objective, kept = walk_forward_sharpe(ensemble, self.bars), {name: figures[name] for name in FIGURES}
        if not np.isfinite([objective, *kept.values()]).all():
            return Score(error="Its results are not finite.")
        return Score(objective, kept)

    def _check_device(self, failure: str) -> None:
        """Some CUDA errors spoil the whole process, and every later trial would fail through no fault."""
        device = self.engine("").backend.device
        if device.type == "cuda":
            try:
                torch.cuda.synchronize(device)
            except RuntimeError:
                raise RunError(f"The GPU failed. {failure} Run the same command to go on.") from None
