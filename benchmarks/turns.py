"""What `speed.py` and its contestants agree on. They get ready together, and are timed in turns."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import TypeVar

CHUNK = 25  # ticks; every run is a multiple of it
BUDGETS = (25, 50, 75, 100, 150, 200, 300, 400, 600, 800)  # ticks, each a whole run with its own schedules
TARGET_SHARPE = 0.055  # a bar; the best possible is about 0.06
READY = "ready"
ROUNDS = 5  # of timed runs: taking turns, all meet the same changes in a shared machine's speed
Run = TypeVar("Run")


def ticks(text: str) -> int:
    return -(-int(text) // CHUNK) * CHUNK


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--members", type=int, default=64)
    parser.add_argument("--ticks", type=ticks, default=1500)
    parser.add_argument("--wait", action="store_true", help="wait for a line on stdin before each run")
    return parser


def in_turns(args: argparse.Namespace, run: Callable[[], Run]) -> list[Run]:
    """A run in each round. It returns in one more turn, which is for the rest of the work."""
    runs = []
    for _ in range(ROUNDS):
        _wait_for_turn(args)
        runs.append(run())
    _wait_for_turn(args)
    return runs


def _wait_for_turn(args: argparse.Namespace) -> None:
    if args.wait:
        print(READY, flush=True)
        if not sys.stdin.readline():
            sys.exit("No turn came.")


def hand_in(result: dict[str, object]) -> None:
    print(json.dumps(result), flush=True)
