"""Many markets laid end to end, so that members on all of them train as one population."""

from collections.abc import Sequence

import numpy as np

from agent.backend import Backend
from agent.core.members import Member, Trained
from agent.core.shape import Shape
from agent.core.track import Track
from agent.data.features import Market
from agent.data.folds import Fold
from agent.evaluation.statistics import sharpe_per_bar
from agent.training.population import Population


def end_to_end(markets: Sequence[Market]) -> tuple[Market, list[int]]:
    """One market, and the bar at which each part starts. No window may cross from one into the next."""
    features, steps, time = (
        np.concatenate(arrays)
        for arrays in zip(*((m.features, m.steps, m.time) for m in markets), strict=True)
    )
    return Market(features, steps, (0, len(steps)), time), np.cumsum(
        [0, *(len(m.steps) for m in markets[:-1])]
    ).tolist()


def moved(member: Member, offset: int) -> Member:
    fold = member.windows[0]
    windows = (range(w.start + offset, w.stop + offset) for w in (fold.train, fold.validation, fold.test))
    return Member((Fold(*windows),), member.seed, member.isv)


def train(
    market: Market, members: Sequence[Member], steps: int, backend: Backend, diagnostics: bool = False
) -> Trained:
    population = Population([market], members, Shape(), steps, backend, diagnostics)
    while not population.done:
        population.advance()
    return population.result()


def sharpe(track: Track) -> float:
    """A bar, net of costs."""
    return sharpe_per_bar(track.net[:-1])


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, as the docs hold it."""
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
