"""Steps a second, and the time to a given unseen Sharpe ratio: the product beside the same loop in JAX.

    python -m benchmarks.speed
    python -m benchmarks.speed --device cpu --members 8 1

The yardstick needs the `bench` extra, and on a GPU also JAX's CUDA plugin.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from typing import Any

from agent.backend import choose
from agent.core.shape import Shape
from benchmarks.arena import print_table
from benchmarks.turns import READY, ROUNDS, TARGET_SHARPE, ticks

PRODUCT, YARDSTICK, POOLED = "isv-agent", "yardstick", "isv-agent, a ladder over 50 instruments"
Entry = tuple[str, int]  # a program, and its members


def measure(entries: list[Entry], length: int, device: str) -> dict[Entry, dict[str, Any]]:
    product = ["benchmarks.contestant", "--device", device]
    programs = {PRODUCT: product, YARDSTICK: ["benchmarks.yardstick"], POOLED: [*product, "--universe", "50"]}
    environment = os.environ | {"JAX_PLATFORMS": device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    environment.setdefault("GOMP_SPINCOUNT", "3000")  # as the command line sets it
    with ExitStack() as stack:
        running = {}
        for name, members in entries:
            command = [
                sys.executable,
                "-m",
                *programs[name],
                f"--members={members}",
                f"--ticks={length}",
                "--wait",
            ]
            running[name, members] = stack.enter_context(
                subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
                )
            )
        for turn in range(ROUNDS + 1):
            for (name, _), process in running.items():
                if turn:
                    print(file=process.stdin, flush=True)
                if process.stdout.readline().strip() != READY:
                    sys.exit(f"{name} failed.")
        return {entry: json.loads(process.communicate("\n")[0]) for entry, process in running.items()}


def row(entry: Entry, results: dict[Entry, dict[str, Any]]) -> list[object]:
    (name, members), result = entry, results[entry]
    speed, reached = result["steps_per_s"], result.get("seconds_to_target")
    return [
        name,
        members,
        f"{speed / 1e6:.3g}M",
        f"{members * Shape().steps_per_tick / speed * 1e6:,.0f}",
        f"{speed / results[YARDSTICK, members]['steps_per_s']:.2f}" if name == PRODUCT else "",
        f"{result['unseen_sharpe']:.4f}" if "unseen_sharpe" in result else "",
        f"{reached * 1e3:.0f}" if reached else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--members", type=int, nargs="+", default=[64, 1])
    parser.add_argument("--ticks", type=ticks, default=1500)
    parser.add_argument("--device", choices=("auto", "cuda", "cpu"), default="auto")
    args = parser.parse_args()
    device = choose(args.device).device.type
    entries = [(name, members) for members in args.members for name in (PRODUCT, YARDSTICK)]
    results = measure(entries + [(POOLED, max(args.members))] * (device == "cuda"), args.ticks, device)

    print(f"{results[entries[0]]['device']}, {args.ticks:,} ticks")
    header = "program", "members", "steps a second", "µs a tick", "times the yardstick", "unseen Sharpe"
    print_table((*header, f"ms to {TARGET_SHARPE}"), [row(entry, results) for entry in results])
    for (_, members), result in results.items():
        if "kernels" in result:
            print(f"\n{members} member(s); the card's limits are {result['limits']}")
            print_table(("kernel", "µs a tick", "floor, µs", "set by", "over the floor"), result["kernels"])


if __name__ == "__main__":
    main()
