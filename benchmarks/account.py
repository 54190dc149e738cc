"""Does the account come near a volatility target, and is a model's size free of the history given?

    python benchmarks/account.py [FOLDER]

It trains on the planted markets, and on each NAME.csv.gz in FOLDER at no cost, so that it holds positions.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from flaws import FREE, frame

import agent
from agent.data.synthetic import PLANTED, planted

TARGET, LOWEST, HIGHEST = 0.1, 0.07, 0.13
SHORT, LONG, LATER = 1_500, 40_000, 10_000  # bars of history, twice; and the bars compared after them
MOST_APART, LEAST_ALIKE = 0.1, 0.95


def markets(folder: Path | None) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    for name in PLANTED:
        market = planted(name, 200_000, 0)
        yield name, frame(market.bars), {f"market.{key}": cost for key, cost in market.settings.items()}
    for path in sorted(folder.glob("*.csv.gz")) if folder else ():
        yield path.name.partition(".")[0], agent.load(path), FREE


def after_two_histories(run: agent.Result, bars: pd.DataFrame) -> tuple[float, float]:
    """The last bars' mean size after a short history, over that after a long; and the share on one side."""
    short, long = (
        agent.predict(run, bars[-LATER - history :])["target_exposure"].to_numpy()[-LATER:]
        for history in (SHORT, LONG)
    )
    return np.abs(short).mean() / np.abs(long).mean(), np.mean(np.sign(short) == np.sign(long))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--steps", default="3M")
    args, failures = parser.parse_args(), []
    print("| market | positioned | volatility | size, short history over long | same side |")
    print("|---|--:|--:|--:|--:|")
    for name, bars, costs in markets(args.folder):
        with tempfile.TemporaryDirectory() as place, warnings.catch_warnings(action="ignore"):
            settings = costs | {"train.steps": args.steps}
            sized = settings | {"account.target_volatility": TARGET}
            result = agent.train(bars, Path(place, "sized"), settings=sized, quiet=True)
            ratio = alike = np.nan
            if len(bars) > 2 * (LONG + LATER):
                plain = agent.train(bars[:-LATER], Path(place, "plain"), settings=settings, quiet=True)
                ratio, alike = after_two_histories(plain, bars)
        positioned = np.mean(result.equity["target_exposure"] != 0)
        volatility = result.summary["test"]["annual_volatility"]
        row = f"| {name} | {positioned:.0%} | {volatility:.3f} | {ratio:.3f} | {alike:.1%} |"
        print(row.replace(" nan%", "").replace(" nan", ""), flush=True)
        if positioned > 0.5 and not LOWEST <= volatility <= HIGHEST:
            failures.append(f"{name} missed its volatility")
        if abs(ratio - 1) > MOST_APART or alike < LEAST_ALIKE:
            failures.append(f"{name} depends on its history")
    sys.exit("; ".join(failures) or None)


if __name__ == "__main__":
    main()
