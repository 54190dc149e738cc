"""Which members a study trains, and how they make up each fold's model."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from agent.config import Config
from agent.core.market import Market
from agent.core.members import Member, Role, Trained
from agent.dataset.bars import Mask
from agent.dataset.folds import WARM_UP, Fold
from agent.dataset.window import Window
from agent.forecast.ensemble import Schedule, interval_scores, interval_weights, member_shares
from agent.forecast.fold_data import FoldData
from agent.forecast.policy import EnsembleMember, Policy
from agent.forecast.training_market import residual_market
from agent.io.threads import cached_with_owner, in_threads
from agent.isv.slots import INPUT_SPARSITY, INTERVAL
from agent.portfolio.constraints import Constraints
from agent.portfolio.feasibility import check_limits
from agent.study import ladder
from agent.study.dependence import cross_sectional_dependence
from agent.study.study_data import StudyData
from agent.study.windows import calendar_folds

CALIBRATION = 50_000  # the most times, before a test, on which the scale of a volatility target is fitted
SHORT_BREAK = 32  # bars for which an instrument may not be held, through which training goes on
# The second factor on the lasso. A universe has the rows to support more features than one instrument.
LIGHTER, HEAVIER = 1 / 3, 2.0


@cached_with_owner
def _residual(data: StudyData, least: int) -> Market:
    return residual_market(data.dataset, data.market, least)


def _spells(eligible: Mask) -> list[tuple[int, int]]:
    """The start and the stop of each spell in which one instrument may be held. There is at least one."""
    rows = np.flatnonzero(eligible)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > SHORT_BREAK) + 1)
    return [(int(run[0]), int(run[-1]) + 1) if len(run) else (0, 0) for run in runs]


def member_seed(seed: int, fold: int, number: int) -> int:
    """A 63-bit seed that depends on nothing else, so adding seeds or trials changes no member."""
    digest = hashlib.sha256(f"{seed} {fold} {number}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


@dataclass(frozen=True, eq=False)
class Plan:
    """One study: `train.seeds` members for each fold, fold by fold.

    with_model: whether it has the last fold. masked: the feature columns that its networks do not see.
    estimator: the user's own, for that kind of model.
    begun_with: the intervals that its first members have in a checkpoint, which they keep.
    """

    data: StudyData
    config: Config
    with_model: bool = True
    masked: tuple[int, ...] = ()
    estimator: Any = None
    begun_with: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        tests = [fold.test for fold in self.folds if fold.test]
        check_limits(self.data.dataset, self.config, range(tests[0].start, tests[-1].stop))

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints.of(self.config, self.data.execution.several)

    @property
    def market(self) -> Market:
        """What its models learn from. The discrete policy trades what it learns, so it needs true returns."""
        least = 0 if "policy" in self.config.kinds else int(self.config.isv["residual_returns_from"])
        return (
            _residual(self.data, least) if 0 < least <= len(self.data.dataset.symbols) else self.data.market
        )

    @cached_property
    def folds(self) -> list[Fold]:
        """In time indexes."""
        folds = calendar_folds(self.data.universe, self.config)
        return folds if self.with_model else folds[:-1]

    @property
    def members(self) -> list[Member]:
        """Those that are trained."""
        return self.seeds if self.config.trains_agent else []

    @cached_property
    def seeds(self) -> list[Member]:
        """Each fold's seeds, with their windows and intervals. Other kinds of model learn from the same."""
        data, config, members = self.data, self.config, list[Member]()
        # Raw volatility would name the instrument.
        masked = (*self.masked, *([data.features.names.index("vol_proxy")] if data.execution.several else ()))
        by_fold = [self._windows(fold) for fold in self.folds]
        sparsities = in_threads(self._sparsity, by_fold)
        for index, (fold, windows, sparsity) in enumerate(zip(self.folds, by_fold, sparsities, strict=True)):
            training = tuple(one.train for one in windows)
            if not self.follows(fold):  # the model's seeds take the intervals of the fold before
                intervals = ladder.seed_intervals(data, training, config)
                begun = self.begun_with[self.members_of(index)]
                intervals[: len(begun)] = begun
            for number, interval in enumerate(intervals):
                row, role = config.isv_row(), Role(index, number, interval)
                row[INTERVAL.index] = interval
                row[INPUT_SPARSITY.index] *= self._penalty(number)
                seed = member_seed(config.train.seed, *role[:2])
                members.append(Member(windows, seed, row, role, masked=masked, sparsity=sparsity))
        return members

    def worked_out(self) -> "Plan":
        """Itself, with its `market` and its `seeds` found. They take a while, so a thread may do this."""
        _ = self.market, self.seeds
        return self

    @property
    def leading(self) -> list[Member]:
        """The members that choose their own snapshots. They train first."""
        return [member for member in self.members if not self.follows(self.folds[member.role.fold])]

    def following(self, leading: Trained) -> list[Member]:
        """The rest, which validate on nothing. Each keeps the snapshot that those with its interval kept."""
        intervals = np.array([member.role.interval for member in self.leading])

        def snapshot_step(interval: int) -> int | None:
            steps = leading.best_step[(intervals == interval) & ~leading.dropped]
            return int(np.sort(steps)[len(steps) // 2]) if len(steps) else int(leading.validation_steps[-1])

        rest = self.members[len(self.leading) :]
        return [replace(member, snapshot_step=snapshot_step(member.role.interval)) for member in rest]

    def scale_window(self, fold: int) -> Window:
        """The bars, all before the fold's test, on which a volatility target's scale is fitted."""
        return Window.of(self.data.dataset, self.folds[fold].validation[-CALIBRATION:])

    def policy(self, fold: int, trained: Trained) -> Policy:
        """A fold's members as a model, less any that diverged."""
        sound, schedules, limits = self._sound(fold, trained), self.schedules(fold), self.constraints
        roles = [self.members[k].role for k in sound]
        shares = (
            member_shares([role.interval for role in roles], self.weights(fold, trained)) if sound else []
        )
        members = tuple(
            EnsembleMember(role.seed, share, schedules[role.seed])
            for role, share in zip(roles, shares, strict=True)
        )
        own_cap = None if limits.by_risk else limits.max_exposure
        return Policy(trained.policies.take(sound), members, self.data.dataset.costs, own_cap)

    def fold_data(self, fold: int) -> FoldData:
        """What a regressor is fitted on: the same as the fold's members."""
        members, features = self.seeds[self.members_of(fold)], self.data.features
        return FoldData(
            dataset=self.data.dataset,
            features=features,
            market=self.market,
            training=tuple(window.train for window in members[0].windows),
            intervals=[member.role.interval for member in members],
            penalties=[self._penalty(member.role.seed) for member in members],
            dependence=np.array(members[0].sparsity or (1.0,) * len(features.names)),
            masked=members[0].masked,
            column=self.config.model.column,
            seed=members[0].seed,
            residual=self.market is not self.data.market,
        )

    def of_kind(self, kind: str) -> "Plan":
        """The same study with another kind of model, which shares the work on its folds and seeds."""
        other = replace(self, config=self.config.updated({"model.kind": kind}))
        vars(other).update(folds=self.folds, seeds=self.seeds, _test_windows=self._test_windows)
        return other

    def members_of(self, fold: int) -> slice:
        return slice(fold * self.config.train.seeds, (fold + 1) * self.config.train.seeds)

    def test_window(self, fold: int) -> Window | None:
        """None for the last fold. The account runs on into the next fold, unless each seed keeps its own."""
        if fold not in self._test_windows and (test := self.folds[fold].test):
            last = test.stop == len(self.data.dataset.time)
            self._test_windows[fold] = Window.of(
                self.data.dataset, test, last or not self.constraints.netting
            )
        return self._test_windows.get(fold)

    @cached_property
    def _test_windows(self) -> dict[int, Window]:
        return {}

    def _sparsity(self, windows: tuple[Fold, ...]) -> tuple[float, ...]:
        """In a universe, a factor on each feature's lasso."""
        if not self.data.execution.several:
            return ()
        training = tuple(one.train for one in windows)
        dependence = cross_sectional_dependence(self.market, self.data.dataset.bar_ns, training)
        return tuple((dependence ** self.config.isv["crowding_power"]).tolist())

    def _penalty(self, seed: int) -> float:
        """The factor on a seed's lasso. Seeds take two in turn, and swap on each round of the intervals."""
        if "policy" in self.config.kinds or not (seed + seed // int(self.config.isv["ladder_rungs"])) % 2:
            return 1.0
        return self.config.isv["ladder_sparsity"] or (LIGHTER if self.data.execution.several else HEAVIER)

    def interval(self, fold: int, seed: int) -> int:
        return self.seeds[fold * self.config.train.seeds + seed].role.interval

    def scores(self, fold: int, trained: Trained) -> dict[int, float]:
        """The validation t of each of a fold's decision intervals. One that follows has none."""
        sound = [] if self.follows(self.folds[fold]) else self._sound(fold, trained)
        return interval_scores([self.members[k].role.interval for k in sound], trained.validation_t[sound])

    def weights(self, fold: int, trained: Trained) -> dict[int, float]:
        """Each decision interval's share of a fold's capital. The last fold's are the mean of the rest."""
        if not self.follows(self.folds[fold]):
            return interval_weights(self.scores(fold, trained), self.config.isv["ladder_softness"])
        earlier = [self.weights(k, trained) for k in range(fold)]
        intervals = sorted({self.members[k].role.interval for k in self._sound(fold, trained)})
        means = [fmean([one[k] for one in earlier if k in one] or [0.0]) for k in intervals]
        return dict(
            zip(
                intervals,
                member_shares(intervals, dict(zip(intervals, means, strict=True))),
                strict=True,
            )
        )

    def schedules(self, fold: int) -> list[Schedule]:
        """When each of a fold's seeds decides."""
        members = [member for member in self.members if member.role.fold == fold]
        training = [window.train for window in members[0].windows]
        return ladder.schedules(self.data, training, [member.role.interval for member in members])

    def follows(self, fold: Fold) -> bool:
        """Whether a fold learns up to the last bar, and so takes what the tested folds validated."""
        return self.config.train.learn_to_end and not fold.test

    def _windows(self, fold: Fold) -> tuple[Fold, ...]:
        """A fold in the rows of each spell in which an instrument may be held, after its warm-up."""
        dataset, windows = self.data.dataset, []
        parts = (dataset.rows(window) for window in (fold.train, fold.validation, fold.test))
        for (start, stop), *own in zip(pairwise(dataset.starts.tolist()), *parts, strict=True):
            for first, end in _spells(dataset.eligible[start:stop]):
                first, end = start + max(first, WARM_UP), start + end
                windows.append(
                    Fold(*(rows[max(first - rows.start, 0) : max(end - rows.start, 0)] for rows in own))
                )
        return tuple(windows)

    def _sound(self, fold: int, trained: Trained) -> list[int]:
        seeds = self.config.train.seeds
        return [k for k in range(fold * seeds, (fold + 1) * seeds) if not trained.dropped[k]]
