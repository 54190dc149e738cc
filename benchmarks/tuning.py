"""Does the agent tune itself, and does each mechanism earn its place?

Every variant trains on the same markets and paths, with one fold. It prints three tables: ablations, bad
starts, and runs that start far apart. The last two take one seed.

    python -m benchmarks.tuning
"""

import argparse
from itertools import product
from typing import NamedTuple

import numpy as np

from agent.backend import choose
from agent.constants import REFERENCE_BARS
from agent.dataset.bars import Floats
from agent.isv import slots as s
from agent.study.fit import Engine
from agent.study.plan import Plan
from agent.training.diagnostics import curve
from benchmarks.arena import (
    SIX_CELLS,
    Ground,
    account_sharpes,
    best_on_the_test,
    label,
    make_market,
    parser_of,
    print_table,
    workers,
)
from benchmarks.markets import Cell

Slots = dict[str, float]

MARKETS = (*SIX_CELLS, "follow_fade")
LOW: Slots = {"eps_bootstrap": 0.06, "tau_bootstrap": 0.001, "rollout_bootstrap": 2048, "per_alpha": 0.05}
HIGH: Slots = {"eps_bootstrap": 0.4, "tau_bootstrap": 0.04, "rollout_bootstrap": 16384, "per_alpha": 1}
SCHULMAN = (s.PPO_CLIP, s.TARGET_TAU, s.ROLLOUT_STEPS, s.PER_ALPHA)
NEAR_BOUND = 1.02  # a blended output only ever approaches its bound
MOST_KEPT, MOST_ON_BOUND, MOST_LOST = 0.6, 0.5, 0.1

PIN_OF = {slot.bootstrap: f"pin_{slot.name}" for slot in s.SLOTS.values() if slot.bootstrap}
STARTS = [(slot, slot.default * factor) for slot in PIN_OF for factor in (0.1, 10)]
REGULARISERS = (s.INPUT_SPARSITY, s.WEIGHT_DECAY)


def ablations(training_bars: int = REFERENCE_BARS) -> dict[str, Slots]:
    blind = (training_bars / REFERENCE_BARS) ** 0.5
    return {
        "defaults": {},
        "no ladder: every bar": {"interval": 1},
        "the first rung alone": {"ladder_rungs": 1},
        "rungs 4 times apart": {"ladder_ratio": 4},
        "equal weights for the rungs": {"ladder_softness": s.LADDER_SOFTNESS.high},
        "regularisers blind to the file's length": {slot.name: slot.default * blind for slot in REGULARISERS},
        "no group lasso": {"input_sparsity": 0},
        "3 times the group lasso": {"input_sparsity": 3 * s.INPUT_SPARSITY.default},
        "no weight decay": {"weight_decay": 0},
        "a third of the critic's rate": {"critic_lr": s.CRITIC_LR.default / 3},
        "3 times the critic's rate": {"critic_lr": 3 * s.CRITIC_LR.default},
        "`gamma` 0.7": {"gamma": 0.7},
        "no loss on the mean": {"mean_loss_weight": 0},
        "the best snapshot, with no margin": {"snapshot_margin": 0},
        "every controller pinned": {name: 1 for name in s.SETTING_SLOTS if name.startswith("pin_")},
        "`per_alpha` pinned": {"pin_per_alpha": 1},
        "nearly uniform replay": {"per_alpha": s.PER_ALPHA.low, "pin_per_alpha": 1},
        "no exploration": {"temperature_start": 0, "temperature_end": 0},
        "no Hold floor": {"hold_floor_gain": 0},
        "no Hold reward": {"shaping_scale": 0},
        "no cooldown": {"cooldown_bars": 0},
        "always full size": {"actor_lr": 0},
        "no Kelly cap": {"kelly_min_trades": 1e6, "kelly_warmup_floor": 1},
    }


class Run(NamedTuple):
    """ablated, started: scores. The second has the default start's, then each bad one's, free and pinned.

    curves: [outputs, points, 2], of the runs that start low and high.
    """

    ablated: Floats
    started: Floats
    curves: Floats


def settings(slots: Slots, one_seed: bool = False) -> Slots:
    return {f"isv.{name}": value for name, value in slots.items()} | ({"train.seeds": 1} if one_seed else {})


def run(task: tuple[Cell | str, int], args: argparse.Namespace) -> list[Run]:
    market = make_market(*task, args.scale)
    ground = Ground.planted(market, {"train.folds": 1, "train.seed": task[1]} | args.settings)
    ablated = list(ablations(len(Plan(ground.data, ground.config).folds[0].train)).values())
    started = [{}, *({slot.name: value, PIN_OF[slot]: pin} for slot, value in STARTS for pin in (0, 1))]
    variants = [*map(settings, ablated), *(settings(slots, True) for slots in (*started, LOW, HIGH))]
    plans = [Plan(ground.data, ground.config.updated(variant), with_model=False) for variant in variants]
    *outcomes, low, high = Engine(choose(ground.config.train.device), diagnostics=True).fit(plans)
    scores = np.divide(account_sharpes(outcomes), best_on_the_test(market, low))
    curves = [np.hstack([curve(one.trained.history, slot) for one in (low, high)]) for slot in SCHULMAN]
    return [Run(scores[: len(ablated)], scores[len(ablated) :], np.array(curves))]


def change(differences: Floats) -> str:
    """Their mean, and its standard error."""
    return f"{differences.mean():+.3f} ± {differences.std(ddof=1) / differences.size**0.5:.3f}"


def show_ablations(scores: Floats) -> None:
    """scores: [variants, markets, paths]."""
    rows = []
    for name, own in list(zip(ablations(), scores - scores[0], strict=True))[1:]:
        worst = own.mean(1).argmin()
        rows.append([name, change(own), f"{own[worst].mean():+.2f}", label(MARKETS[worst])])
    print(f"\nThe defaults score {scores[0].mean():.2f}.")
    print_table(("variant", "change in score", "at worst", "on"), rows)


def bad_starts(scores: Floats) -> bool:
    rows, recovered, changes = [], True, scores[1:] - scores[0]
    for (slot, value), free, pinned in zip(STARTS, changes[::2], changes[1::2], strict=True):
        exempt = slot is s.REWARD_SCALE_BOOTSTRAP and value < slot.default  # the scale may not pass it
        recovered &= exempt or free.mean() > -MOST_LOST
        rows.append([f"`{slot.name}` {value:g}", change(free), change(pinned)])
    print_table(("start", "change in score", "if pinned there"), rows)
    return recovered


def drawing_together(curves: Floats) -> bool:
    """curves: [outputs, runs, points, 2]."""
    rows, together = [], True
    for slot, path in zip(SCHULMAN, curves, strict=True):
        bound = ((path <= slot.low * NEAR_BOUND) | (path >= slot.high / NEAR_BOUND)).mean(1).max()
        distance = np.abs(np.log(path[..., 0] / path[..., 1]))
        kept = distance[:, -1] / distance[:, 0]
        together &= bool(np.median(kept) < MOST_KEPT and bound < MOST_ON_BOUND)
        figures = (
            f"{np.median(path[:, -1]):.3g}",
            f"{np.median(kept):.2f}",
            f"{kept.max():.2f}",
            f"{bound:.0%}",
        )
        rows.append([f"`{slot.name}`", *figures])
    print_table(
        ("output", "median at the end", "distance kept, median", "worst", "time on a bound, worst"), rows
    )
    return together


def main() -> None:
    args = parser_of(__doc__, paths=3).parse_args()
    with workers(args) as pool:
        runs = list(pool.start(run, list(product(MARKETS, range(args.paths)))))
        ablated, started, curves = (np.stack(part, 1) for part in zip(*runs, strict=True))
        show_ablations(ablated.reshape(-1, len(MARKETS), args.paths))
        sound = bad_starts(started) & drawing_together(curves)
    if not sound:
        raise SystemExit("Failed: distant starts must draw together, and bad starts must recover.")


if __name__ == "__main__":
    main()
