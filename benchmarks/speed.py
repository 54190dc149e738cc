"""Steps a second: the product, the twins under `torch.compile`, and a yardstick, on one device in one run.

The yardstick is any program that takes `--members` and `--ticks` and prints one JSON line with
`steps_per_s`, `compile_s` and `unseen_sharpe`. Each contestant runs in a process of its own, in turn.

    python benchmarks/speed.py --yardstick jax_population.py
    python benchmarks/speed.py --device cpu --members 8 --ticks 200
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from arena import print_table

from agent.backend import choose
from agent.config import resolve
from agent.core.shape import Shape

CONTESTANT = str(Path(__file__).with_name("contestant.py"))


def measure(program: list[str], members: int, ticks: int, device: str) -> dict[str, Any]:
    command = [sys.executable, *program, "--members", str(members), "--ticks", str(ticks)]
    environment = os.environ | ({"JAX_PLATFORMS": "cpu"} if device == "cpu" else {})
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout
    return json.loads(output.splitlines()[-1])


def row(name: str, members: int, result: dict[str, Any], product: dict[str, Any]) -> list[object]:
    def optional(key: str, form: str) -> str:
        return format(result[key], form) if key in result else ""

    speed = result["steps_per_s"]
    tick_us = members * Shape().steps_per_tick / speed * 1e6
    ratio = "" if result is product else f"{product['steps_per_s'] / speed:.1f}"
    figures = optional("unseen_sharpe", ".4f"), optional("compile_s", ".1f"), optional("peak_mb", ",.0f")
    return [name, members, f"{speed / 1e6:.3g}M", f"{tick_us:,.0f}", ratio, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--yardstick", help="the path of its program")
    parser.add_argument("--members", type=int, nargs="+", default=[64, 1])
    parser.add_argument("--ticks", type=int, default=1500)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--no-twins", action="store_true", help="they take minutes to compile")
    args = parser.parse_args()
    device = choose(args.device).device.type
    product = [CONTESTANT, "product", "--device", args.device]
    rivals = {"yardstick": [args.yardstick]} if args.yardstick else {}
    if device == "cuda" and not args.no_twins:
        rivals["compiled twins"] = [CONTESTANT, "twins", "--device", args.device]

    rows, results = [], []
    for members in args.members:
        results.append(ours := measure(product, members, args.ticks, device))
        rows.append(row("isv-agent", members, ours, ours))
        rows += [
            row(name, members, measure(rival, members, args.ticks, device), ours)
            for name, rival in rivals.items()
        ]
    if device == "cuda":
        shipped = resolve(None, {}).train
        ours = measure(product, shipped.members, Shape().ticks(shipped.steps), device)
        rows.append(row("isv-agent, shipped defaults", shipped.members, ours, ours))

    print(f"{results[0]['device']}, {args.ticks:,} ticks")
    header = "program", "members", "steps a second", "µs a tick", "times slower", "unseen Sharpe"
    print_table((*header, "seconds to first step", "peak MB"), rows)
    for members, result in zip(args.members, results, strict=True):
        if "kernels" in result:
            print(f"\n{members} member(s); the card's limits are {result['limits']}")
            print_table(("kernel", "µs a tick", "floor, µs", "set by", "over the floor"), result["kernels"])


if __name__ == "__main__":
    main()
