"""How far do the defaults fall short of the winner of a sweep?

On each of six cells of the grid, trials drawn at random are scored as a sweep scores them, with the last
fifth of the bars sealed. The winner and the defaults then run as whole studies, judged on that fifth alone.

    python -m benchmarks.defaults
"""

import argparse
from itertools import islice, product

import numpy as np

from agent.evaluation.best import best_sharpe
from agent.study.seal import seen_count
from benchmarks.arena import (
    SIX_CELLS,
    Ground,
    account_sharpes,
    label,
    make_market,
    parser_of,
    pieces,
    print_table,
    study,
    workers,
)
from benchmarks.markets import Cell

RANGES = {  # each is drawn evenly in its logarithm
    "critic_lr": (5e-4, 0.02),
    "gamma": (0.7, 0.99),
    "weight_decay": (0.01, 1),
    "input_sparsity": (0.01, 1),
    "mean_loss_weight": (1, 30),
    "ladder_cost": (0.03, 0.6),
    "ladder_softness": (1, 64),
}
TRIAL = {"train.folds": 1, "train.steps": 1_000_000}
AT_ONCE, MOST_SHORTFALL = 64, 0.05


def trial(number: int) -> dict[str, float]:
    """Trial 0 has the defaults."""
    draws = np.exp(np.random.default_rng(number).uniform(*np.log(list(RANGES.values())).T))
    return {f"isv.{name}": float(draw) for name, draw in zip(RANGES, draws, strict=True) if number}


def objectives(task: tuple[Cell, range], args: argparse.Namespace) -> list[float]:
    market = make_market(task[0], 0, args.scale)
    seen = Ground.of([market.bars[: seen_count(len(market.bars))]], market.settings, TRIAL | args.settings)
    return account_sharpes(study([seen], [trial(number) for number in task[1]])[0])


def sealed(task: tuple[Cell, int], args: argparse.Namespace) -> list[list[float]]:
    """The scores of the defaults and of the winner."""
    market = make_market(task[0], 0, args.scale)
    window = range(seen_count(len(market.bars)), len(market.bars))
    [outcomes] = study([Ground.planted(market, args.settings)], [{}, trial(task[1])])
    return [[ratio / best_sharpe(market, window) for ratio in account_sharpes(outcomes, window.start)]]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--trials", type=int, default=256, help="on each cell; default 256")
    args = parser.parse_args()
    with workers(args) as pool:
        found = pool.start(objectives, list(product(SIX_CELLS, pieces(args.trials, AT_ONCE))))
        winners = [int(np.argmax(list(islice(found, args.trials)))) for _ in SIX_CELLS]
        scores = np.array(list(pool.start(sealed, list(zip(SIX_CELLS, winners, strict=True)))))
        named = zip([*map(label, SIX_CELLS), "mean"], [*scores, scores.mean(0)], strict=True)
        rows = [[name, *(f"{score:.2f}" for score in pair)] for name, pair in named]
        print_table(("cell", "defaults", "the sweep's winner"), rows)
    if np.diff(scores.mean(0))[0] > MOST_SHORTFALL:
        raise SystemExit(f"Failed: the defaults must come within {MOST_SHORTFALL} of the winners.")


if __name__ == "__main__":
    main()
