"""Which members a study trains, and what their tests come to."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice
from statistics import fmean

import numpy as np

from agent.account.desk import Desk
from agent.account.period import Period
from agent.account.rules import Rules
from agent.account.shares import rung_scores, rung_weights, seed_shares
from agent.account.sizing import fit_risk
from agent.account.stretch import Stretch
from agent.account.team import Clock, Risk, Seat, Team, seed_jobs
from agent.config import Config
from agent.core.jobs import Job, Traded
from agent.core.members import Member, Role, Trained
from agent.core.records import Kelly
from agent.dataset.cross import SETTLING
from agent.dataset.folds import WARM_UP, Fold
from agent.isv.slots import INTERVAL
from agent.study import ladder
from agent.study.crowding import crowding
from agent.study.probe import Probe
from agent.study.windows import calendar_folds

CALIBRATION = 50_000  # the most moments, before a test, on which the scale of a volatility target is fitted


def member_seed(seed: int, fold: int, number: int) -> int:
    """A 63-bit seed that depends on nothing else, so adding seeds or trials changes no member."""
    digest = hashlib.sha256(f"{seed} {fold} {number}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


@dataclass(frozen=True, eq=False)
class Plan:
    """One study: `train.seeds` members for each fold, fold by fold.

    with_model: whether it has the last fold. masked: the feature columns that its networks do not see.
    """

    desk: Desk
    config: Config
    with_model: bool = True
    masked: tuple[int, ...] = ()

    @cached_property
    def rules(self) -> Rules:
        return Rules.of(self.config, self.desk.venue.several)

    @cached_property
    def folds(self) -> list[Fold]:
        """In moments of the calendar."""
        folds = calendar_folds(self.desk.universe, self.config)
        return folds if self.with_model else folds[:-1]

    @cached_property
    def members(self) -> list[Member]:
        desk, config, members = self.desk, self.config, list[Member]()
        # Raw volatility would name the instrument.
        masked = (*self.masked, *([desk.venue.features.index("vol_proxy")] if desk.venue.several else ()))
        earliest = tuple(one.train for one in self._windows(self.folds[0]))  # it is before every test
        probe = Probe(earliest, masked, bool(config.isv["allow_short"]))
        for index, fold in enumerate(self.folds):
            windows = self._windows(fold)
            training, sparsity = tuple(one.train for one in windows), tuple[float, ...]()
            if not self._follows(fold):  # the model's seeds take the rungs of the fold before
                intervals = ladder.seed_intervals(desk, training, probe, config)
            if desk.venue.several:
                sparsity = tuple((crowding(desk, training) ** config.isv["crowding_power"]).tolist())
            for number, interval in enumerate(intervals):
                row, role = config.isv_row(), Role(index, number, interval)
                row[INTERVAL.index] = interval
                seed = member_seed(config.train.seed, *role[:2])
                members.append(Member(windows, seed, row, role, masked=masked, sparsity=sparsity))
        return members

    def worked_out(self) -> "Plan":
        """Itself, with its `members` found. Choosing their rungs takes a while, so a thread may do this."""
        _ = self.members
        return self

    @property
    def leading(self) -> list[Member]:
        """The members that choose their own snapshots. They train first."""
        return [member for member in self.members if not self._follows(self.folds[member.role.fold])]

    def following(self, leading: Trained) -> list[Member]:
        """The rest, which validate on nothing. Each keeps the snapshot that its rung's members kept."""
        intervals = np.array([member.role.interval for member in self.leading])

        def snapshot_step(interval: int) -> int | None:
            steps = leading.best_step[(intervals == interval) & ~leading.dropped]
            return int(np.sort(steps)[len(steps) // 2]) if len(steps) else int(leading.validation_steps[-1])

        rest = self.members[len(self.leading) :]
        return [replace(member, snapshot_step=snapshot_step(member.role.interval)) for member in rest]

    def jobs(self, trained: Trained) -> list[Job]:
        """All that the trained members must trade. `results` takes what came of it, in this order."""
        return [
            job
            for fold, stretch in self._bouts()
            for k, seat in self._seats(fold, trained).items()
            for job in seed_jobs(stretch, k, seat, self.rules)
        ]

    def calibration(self, fold: int) -> Stretch:
        """The bars, all before the fold's test, on which a volatility target's scale is fitted."""
        return Stretch.of(self.desk, self.folds[fold].validation[-CALIBRATION:], close=False)

    def results(self, trained: Trained, traded: Sequence[Traded]) -> tuple[list[Period], Team | None]:
        """Each tested fold's period; and the last fold's team, unless it has none or all of it diverged."""
        pending, periods = iter(traded), list[Period]()
        risks: dict[int, Risk] = {}
        estimates: dict[tuple[int, int], list[Kelly]] = {}
        for fold, stretch in self._bouts():
            seats = self._seats(fold, trained)
            roles = {k: self.members[k].role for k in seats}
            own = {k: list(islice(pending, len(stretch.own))) for k in seats}
            tracks = {roles[k].seed: [one.track for one in own[k]] for k in seats}
            period = Period(stretch, self.rules, tracks, {roles[k].seed: seats[k].share for k in seats})
            if not stretch.close:
                risks[fold] = fit_risk(stretch, period.view, self.rules)
                continue
            periods.append(replace(period, risk=risks.get(fold, Risk())))
            for k, role in roles.items():
                estimates.setdefault((role.seed, role.interval), []).extend(one.kelly for one in own[k])
        last = len(self.folds) - 1
        seats = self._seats(last, trained) if self.with_model else {}
        if self._follows(self.folds[last]) and not self.rules.by_risk:
            for k, seat in seats.items():
                sums = estimates.get(self.members[k].role[1:], [])
                seats[k] = seat._replace(kelly=reduce(self._pooled, sums, Kelly()))
        return periods, Team(list(seats), list(seats.values()), risks.get(last, Risk())) if seats else None

    def scores(self, fold: int, trained: Trained) -> dict[int, float]:
        """The validation t of each rung of a fold, by its interval. One that follows has none."""
        sound = [] if self._follows(self.folds[fold]) else self._sound(fold, trained)
        return rung_scores([self.members[k].role.interval for k in sound], trained.validation_t[sound])

    def weights(self, fold: int, trained: Trained) -> dict[int, float]:
        """Each rung's share of a fold's capital. The model's are the mean of the tested folds'."""
        if not self._follows(self.folds[fold]):
            return rung_weights(self.scores(fold, trained), self.config.isv["ladder_softness"])
        earlier = [self.weights(k, trained) for k in range(fold)]
        intervals = sorted({self.members[k].role.interval for k in self._sound(fold, trained)})
        means = [fmean([one[k] for one in earlier if k in one] or [0.0]) for k in intervals]
        return dict(
            zip(
                intervals,
                seed_shares(intervals, dict(zip(intervals, means, strict=True))),
                strict=True,
            )
        )

    def clocks(self, fold: int) -> list[Clock]:
        """When each of a fold's seeds decides."""
        members = [member for member in self.members if member.role.fold == fold]
        training = [window.train for window in members[0].windows]
        return ladder.clocks(self.desk, training, [member.role.interval for member in members])

    def _follows(self, fold: Fold) -> bool:
        return self.config.train.learn_to_end and not fold.test

    def _windows(self, fold: Fold) -> tuple[Fold, ...]:
        """A fold in each instrument's own rows. Its first bars only feed the features' averages."""
        desk, settling = self.desk, SETTLING if self.desk.venue.several else WARM_UP
        windows = []
        parts = (desk.rows(window) for window in (fold.train, fold.validation, fold.test))
        for start, *own in zip(desk.market.starts, *parts, strict=False):
            windows.append(Fold(*(rows[max(start + settling - rows.start, 0) :] for rows in own)))
        return tuple(windows)

    def _bouts(self) -> Iterator[tuple[int, Stretch]]:
        """What each fold's seeds trade."""
        for index, fold in enumerate(self.folds):
            if self.rules.target_volatility:
                yield index, self.calibration(index)
            if fold.test:
                yield index, Stretch.of(self.desk, fold.test, close=True)

    def _sound(self, fold: int, trained: Trained) -> list[int]:
        seeds = self.config.train.seeds
        return [k for k in range(fold * seeds, (fold + 1) * seeds) if not trained.dropped[k]]

    def _seats(self, fold: int, trained: Trained) -> dict[int, Seat]:
        """By member, for those of a fold that did not diverge."""
        roles = {k: self.members[k].role for k in self._sound(fold, trained)}
        if not roles:
            return {}
        shares = seed_shares([role.interval for role in roles.values()], self.weights(fold, trained))
        clocks = self.clocks(fold)
        return {
            k: Seat(share, clocks[role.seed]) for (k, role), share in zip(roles.items(), shares, strict=True)
        }

    def _pooled(self, earlier: Kelly, later: Kelly) -> Kelly:
        """The sums that one account would have, had it made both sets of trades in turn."""
        kept = (1 - self.config.isv["kelly_alpha"]) ** later.trades
        sums = Kelly(*(float(kept * old + new) for old, new in zip(earlier, later, strict=True)))
        return sums._replace(trades=float(earlier.trades + later.trades))
