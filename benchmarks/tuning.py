"""Does the agent tune itself, and does each mechanism earn its place?

Every variant trains on the same planted markets and seeds, all as members of one population. It prints
three tables: runs that start far apart, bad starts, and ablations.

    python benchmarks/tuning.py
"""

import argparse
from collections.abc import Sequence

import numpy as np
from agent.account.replay import run_accounts
from arena import end_to_end, moved, print_table, sharpe, train
from learning import TEST_SHARE, length

from agent.backend import Backend, choose
from agent.core.members import Member
from agent.data.features import Floats, prepare
from agent.data.folds import plan_folds
from agent.data.synthetic import planted
from agent.evaluation.best import best_sharpe
from agent.isv import slots as s
from agent.isv.bootstrap import starting_row
from agent.training.diagnostics import curve

Settings = dict[str, float]

MARKETS = ("trend", "reversion", "weak_trend", "clustered", "follow_fade", "volatility_flip")
STEPS, DRAWING_STEPS = 3_000_000, 2_000_000
LOW: Settings = {"eps_bootstrap": 0.06, "tau_bootstrap": 0.001, "rollout_bootstrap": 2048}
HIGH: Settings = {"eps_bootstrap": 0.4, "tau_bootstrap": 0.04, "rollout_bootstrap": 16384}
SCHULMAN = (s.PPO_CLIP, s.TARGET_TAU, s.ROLLOUT_STEPS, s.PER_ALPHA)
NEAR_BOUND = 1.02  # a blended output only ever approaches its bound
MOST_KEPT, MOST_MEDIAN_KEPT, MOST_ON_BOUND, MOST_LOST = 0.9, 0.6, 0.5, 0.1

PIN_OF = {slot.bootstrap: s.SLOTS[f"pin_{slot.name}"] for slot in s.SLOTS.values() if slot.bootstrap}
PINS = [name for name in s.SETTING_SLOTS if name.startswith("pin_")]
ABLATIONS: dict[str, Settings] = {
    **{f"`{pin.removeprefix('pin_')}` pinned": {pin: 1} for pin in PINS},
    "every controller pinned": dict.fromkeys(PINS, 1),
    "nearly uniform replay": {"per_alpha": s.PER_ALPHA.low, "pin_per_alpha": 1},
    "no Hold floor": {"hold_floor_gain": 0},
    "Hold floor gain 0.5": {"hold_floor_gain": 0.5},
    "no cooldown": {"cooldown_bars": 0},
    "cooldown after 3 losses": {"cooldown_streak": 3},
    "no Hold reward": {"shaping_scale": 0},
    "`shaping_scale` 1": {"shaping_scale": 1},
    "`shaping_scale` 1, pinned": {"shaping_scale": 1, "pin_shaping_scale": 1},
    "no exploration": {"temperature_start": 0, "temperature_end": 0},
    "always full size": {"actor_lr": 0},
    "no Kelly cap": {"kelly_min_trades": 1e6, "kelly_warmup_floor": 1},
    "no group lasso": {"input_sparsity": 0},
    "no weight decay": {"weight_decay": 0},
    "no loss on the mean": {"mean_loss_weight": 0},
}


class Arena:
    """Each of `MARKETS` for each seed, with one fold."""

    def __init__(self, seeds: int, backend: Backend) -> None:
        self.cases = [planted(name, length(name), seed) for name in MARKETS for seed in range(seeds)]
        self.folds = [plan_folds(len(case.bars), 1, TEST_SHARE)[0] for case in self.cases]
        self.best = [best_sharpe(case, fold.test) for case, fold in zip(self.cases, self.folds, strict=True)]
        self.market, self.offsets = end_to_end([prepare(case.bars) for case in self.cases])
        self.backend = backend

    def members(self, variants: Sequence[Settings]) -> list[Member]:
        return [
            moved(Member((self.folds[k],), k, starting_row(case.settings | variant)), self.offsets[k])
            for variant in variants
            for k, case in enumerate(self.cases)
        ]

    def scores(self, variants: Sequence[Settings]) -> Floats:
        """[variants, markets, seeds]."""
        members = self.members(variants)
        policies = train(self.market, members, STEPS, self.backend).policies
        tracks = run_accounts(
            self.market, policies, [member.windows[0].test for member in members], self.backend
        )
        scores = np.reshape([sharpe(track) for track in tracks], (len(variants), -1)) / self.best
        return scores.reshape(len(variants), len(MARKETS), -1)


def drawing_together(arena: Arena) -> bool:
    history = train(arena.market, arena.members([LOW, HIGH]), DRAWING_STEPS, arena.backend, True).history
    assert history is not None
    rows, kept_by_output, worst_bound = [], [], 0.0
    for slot in SCHULMAN:
        path = curve(history, slot)
        bound = ((path <= slot.low * NEAR_BOUND) | (path >= slot.high / NEAR_BOUND)).mean(0).max()
        worst_bound = max(worst_bound, bound)
        distance = np.abs(np.subtract(*np.split(np.log(path), 2, axis=1)))
        cells = ["", ""]
        if slot is not s.PER_ALPHA:  # it has no bootstrap, so both runs start it alike
            kept_by_output.append(kept := distance[-1] / distance[0])
            cells = [f"{np.median(kept):.2f}", f"{kept.max():.2f}"]
        rows.append([f"`{slot.name}`", f"{np.median(path[-1]):.3g}", *cells, f"{bound:.0%}"])
    header = "output", "median at the end", "distance kept, median", "worst", "time on a bound, worst"
    print_table(header, rows)
    together = np.max(kept_by_output) < MOST_KEPT and np.median(kept_by_output, 0).max() < MOST_MEDIAN_KEPT
    return bool(together and worst_bound < MOST_ON_BOUND)


def change(scores: Floats, default: Floats) -> str:
    """The mean change in score over all runs, and its standard error."""
    difference = (scores - default).ravel()
    return f"{difference.mean():+.3f} ± {difference.std(ddof=1) / len(difference) ** 0.5:.3f}"


def bad_starts(arena: Arena, default: Floats) -> bool:
    starts = [(slot, slot.default * factor) for slot in PIN_OF for factor in (0.1, 10)]
    variants = [{slot.name: value, PIN_OF[slot].name: pin} for slot, value in starts for pin in (0, 1)]
    scores = arena.scores(variants)
    rows, recovered = [], True
    for (slot, value), free, pinned in zip(starts, scores[::2], scores[1::2], strict=True):
        worst = (free - default).mean(1).min()
        exempt = slot is s.REWARD_SCALE_BOOTSTRAP and value < slot.default  # the scale may not pass it
        recovered &= exempt or worst > -MOST_LOST
        rows.append(
            [f"`{slot.name}` {value:g}", change(free, default), f"{worst:+.3f}", change(pinned, default)]
        )
    print_table(("start", "change in score", "on the worst market", "if pinned there"), rows)
    return recovered


def ablations(arena: Arena, default: Floats) -> None:
    rows = [["defaults", "", *(f"{score:.2f}" for score in default.mean(1))]]
    for name, scores in zip(ABLATIONS, arena.scores(list(ABLATIONS.values())), strict=True):
        rows.append([name, change(scores, default), *(f"{score:.2f}" for score in scores.mean(1))])
    print_table(("variant", "change in score", *MARKETS), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    arena = Arena(args.seeds, choose(args.device))
    together, default = drawing_together(arena), arena.scores([{}])[0]
    recovered = bad_starts(arena, default)
    ablations(arena, default)
    if not (together and recovered):
        raise SystemExit("Failed: distant starts must draw together, and bad starts must recover.")


if __name__ == "__main__":
    main()
