"""Trains a group of trials as the members of one population, and scores each of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from agent.account.ensemble import Ensemble
from agent.account.replay import run_accounts
from agent.backend import Backend
from agent.config import Config
from agent.core.members import Member, Trained
from agent.core.track import Track
from agent.data.bars import Bars
from agent.data.features import Market
from agent.errors import IsvAgentError, RunError
from agent.evaluation.statistics import performance
from agent.study.plan import plan_members
from agent.study.seal import walk_forward_sharpe
from agent.training.population import Population
from agent.tuning.selection import shape_of
from agent.tuning.trials import FIGURES, Group, Score

ROWS_AT_ONCE = 8_000_000  # of members' test bars, at 50 bytes each

Fit = Callable[[Population, str], None]  # trains a population to its end; the text names it, for checkpoints


def fit_unwatched(population: Population, name: str) -> None:
    while not population.done:
        population.advance()


@dataclass(frozen=True, eq=False)
class Bench:
    """What trials run on. config: the sweep's settings, which a trial's values change."""

    bars: Bars
    market: Market
    config: Config
    backend: Backend
    fit: Fit = fit_unwatched

    def train(self, members: list[Member], config: Config, name: str) -> Trained:
        population = Population(
            self.market, members, config.model, config.train.steps, self.backend, diagnostics=False
        )
        self.fit(population, name)
        return population.result()

    def score(self, group: Group) -> list[Score]:
        """A score for each trial. If the group fails, each runs alone, so that one fault costs one trial."""
        try:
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
        plans = [[m for m in plan_members(config, len(self.bars)) if m.fold.test] for config in configs]
        members = [member for plan in plans for member in plan]
        trained = self.train(members, configs[0], f"trials-{group[0].number:06d}-{len(group)}")
        windows = [member.fold.test for member in plans[0]]
        folds = windows[:: configs[0].train.seeds]
        dropped = trained.dropped.reshape(len(group), -1)
        tracks = self._tracks(trained, windows)
        return [self._figures(folds, own, lost) for own, lost in zip(tracks, dropped, strict=True)]

    def _tracks(self, trained: Trained, windows: list[range]) -> Iterator[Sequence[Track]]:
        """Each trial's tracks in turn. They are large, so only a few trials are traded at once."""
        each = len(windows)
        at_once = each * max(1, ROWS_AT_ONCE // sum(map(len, windows)))
        for start in range(0, len(trained.policies), at_once):
            policies = trained.policies.take(slice(start, start + at_once))
            tracks = run_accounts(self.market, policies, windows * (len(policies) // each), self.backend)
            yield from (tracks[first : first + each] for first in range(0, len(tracks), each))
            del tracks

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
        if self.backend.device.type == "cuda":
            try:
                torch.cuda.synchronize(self.backend.device)
            except RuntimeError:
                raise RunError(f"The GPU failed. {failure} Run the same command to go on.") from None
