"""Does the account come near a volatility target, and is a model's size free of the history given?

    python -m benchmarks.account [FOLDER]

It trains on the planted markets, and on each NAME.csv.gz in FOLDER at no cost, so that it holds positions.
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import agent
from benchmarks.arena import parser_of, print_table, workers
from benchmarks.flaws import FREE, frame
from benchmarks.markets import PLANTED, planted

TARGET, LOWEST, HIGHEST = 0.1, 0.07, 0.13
SHORT, LONG, LATER = 1_500, 40_000, 10_000  # bars of history, twice; and the bars compared after them
MOST_APART, LEAST_ALIKE = 0.1, 0.95


def market(name: str | Path, scale: float) -> tuple[pd.DataFrame, dict[str, Any]]:
    if isinstance(name, Path):
        return agent.load(name), FREE
    made = planted(name, round(200_000 * scale), 0)
    return frame(made.bars), {f"market.{key}": cost for key, cost in made.settings.items()}


def after_two_histories(run: agent.Result, bars: pd.DataFrame) -> tuple[float, float]:
    """The last bars' mean size after a short history, over that after a long; and the share on one side."""
    short, long = (
        agent.predict(run, bars[-LATER - history :])["target_exposure"].to_numpy()[-LATER:]
        for history in (SHORT, LONG)
    )
    return np.abs(short).mean() / np.abs(long).mean(), np.mean(np.sign(short) == np.sign(long))


def measure(name: str | Path, args: argparse.Namespace) -> list[tuple[float, ...]]:
    """The share of bars with a position, the volatility, and for a planted market `after_two_histories`."""
    bars, costs = market(name, args.scale)
    with tempfile.TemporaryDirectory() as place, warnings.catch_warnings(action="ignore"):
        settings = costs | args.settings
        sized = settings | {"account.target_volatility": TARGET}
        result, histories = agent.train(bars, Path(place, "sized"), settings=sized, quiet=True), (np.nan,) * 2
        if name in PLANTED:
            plain = agent.train(bars[:-LATER], Path(place, "plain"), settings=settings, quiet=True)
            histories = after_two_histories(plain, bars)
        positioned = np.mean(result.equity["target_exposure"] != 0)
    return [(positioned, result.summary["test"]["annual_volatility"], *histories)]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    args = parser.parse_args()
    names = [*PLANTED, *(sorted(args.folder.glob("*.csv.gz")) if args.folder else ())]
    with workers(args) as pool:
        found = dict(zip((Path(name).name for name in names), pool.start(measure, names), strict=True))
        rows = [
            [name, *(f"{figure:.3f}".replace("nan", "") for figure in row)] for name, row in found.items()
        ]
        print_table(
            ("market", "positioned", "volatility", "size, short history over long", "same side"), rows
        )
    missed = [
        name
        for name, (positioned, volatility, ratio, alike) in found.items()
        if (positioned > 0.5 and not LOWEST <= volatility <= HIGHEST)
        or abs(ratio - 1) > MOST_APART
        or alike < LEAST_ALIKE
    ]
    if missed:
        raise SystemExit(f"Failed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
