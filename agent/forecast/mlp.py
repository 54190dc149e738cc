"""A small network from the agent's features to a position, trained on the Sharpe ratio net of costs.

It decides on the first seed's clock. As the agent does, it keeps the snapshot that validation chooses.
"""

from typing import NamedTuple

import numpy as np

from agent.constants import TINY
from agent.dataset.bars import Floats, Ints
from agent.evaluation.statistics import sharpe_per_bar
from agent.forecast.fold_data import FoldData, Matrix, Part, blocks, held

HIDDEN, BATCH = 16, 2048
EPOCHS, MOST_STEPS, CHECKS = 8, 300, 6
RATE, SPARSITY = 0.02, 0.8  # Adam's rate; the pull on each input's weights, were there one batch of steps
BETAS = 0.9, 0.99
CHECKED_ROWS = 32_768


class Network(NamedTuple):
    """first: [inputs, HIDDEN], whose last input is 1. second: [HIDDEN]. lowest: the lowest position."""

    first: Matrix
    second: Matrix
    lowest: float

    def forward(self, design: Matrix) -> tuple[Matrix, Matrix]:
        """The hidden layer, and the positions."""
        hidden = np.maximum(design @ self.first, 0)
        return hidden, self.lowest + (1 - self.lowest) * (1 + np.tanh(hidden @ self.second)) / 2


class Steps(NamedTuple):
    """design: the rows of some decisions, then those of the decisions before them."""

    design: Matrix
    earned: Matrix
    cost: Matrix

    def net(self, position: Matrix) -> Matrix:
        now, before = np.split(position, 2)
        return now * self.earned - self.cost * np.abs(now - before)


def sharpe_gradient(network: Network, steps: Steps) -> tuple[Matrix, Matrix]:
    """That of the mean net return over its root mean square, for `first` and `second`."""
    hidden, position = network.forward(steps.design)
    net = steps.net(position)
    square = float(net @ net) / len(net) + TINY
    by_net = (1 - net * (net.mean() / square)) / (len(net) * square**0.5)
    paid = by_net * steps.cost * np.sign(np.subtract(*np.split(position, 2)))
    slope = 2 * (1 - position) * (position - network.lowest) / (1 - network.lowest)
    by_output = np.concatenate((by_net * steps.earned - paid, paid)) * slope
    by_hidden = (hidden > 0) * by_output[:, None]
    return steps.design.T @ by_hidden * network.second, by_output @ hidden


def positions(fold: FoldData) -> Floats:
    network, position = fit(fold), np.zeros(len(fold.market.time))
    for part in (fold.validation, fold.testing):
        decides = fold.decisions(part, fold.schedules[0])
        rows = part.rows[decides]
        decided = [network.forward(fold.design(rows[block]))[1] for block in blocks(len(rows))]
        position[part.rows] = held(np.concatenate(decided), decides)
    return position


def fit(fold: FoldData) -> Network:
    rng, rows = np.random.default_rng(0), len(fold.training.rows)
    inputs, interval = len(fold.mean) + 1, fold.intervals[0]
    first, second = (rng.standard_normal(shape, np.float32) for shape in ((inputs, HIDDEN), HIDDEN))
    network = Network(first / inputs**0.5, second / np.float32(HIDDEN), fold.lowest)
    batch = min(BATCH, rows)
    count = max(min(EPOCHS * rows // batch, MOST_STEPS) // CHECKS, 1) * CHECKS
    checked = np.arange(0, len(fold.validation.rows), len(fold.validation.rows) // CHECKED_ROWS + 1)
    validation = _steps(fold, fold.validation, fold.validation.ahead(interval), checked)
    # The pull does not grow with the interval, as the agent's does: on planted universes that left nothing.
    earned, pull = fold.training.ahead(interval), SPARSITY * (BATCH / rows) ** 0.5 * fold.pulls[:, None]
    moments = [[np.zeros_like(weights) for _ in BETAS] for weights in network[:2]]
    kept, best = network, -np.inf
    for step in range(1, count + 1):
        drawn = _steps(fold, fold.training, earned, rng.integers(rows, size=batch))
        rate = RATE * (1 - (step - 1) / count)
        for weights, gradient, (mean, square) in zip(
            network[:2], sharpe_gradient(network, drawn), moments, strict=True
        ):
            mean += (1 - BETAS[0]) * (gradient - mean)
            square += (1 - BETAS[1]) * (gradient**2 - square)
            weights += rate / (1 - BETAS[0] ** step) * mean / np.sqrt(square / (1 - BETAS[1] ** step) + TINY)
        size = np.sqrt(np.square(network.first[:-1]).mean(1, keepdims=True) + TINY)
        network.first[:-1] *= np.maximum(1 - rate * pull / size, 0)  # a group lasso, as the agent has
        if step % (count // CHECKS) == 0:
            score = sharpe_per_bar(validation.net(network.forward(validation.design)[1]).astype(np.float64))
            best = max(best, score)
            if (
                score >= best - (max(len(checked), 1) / interval) ** -0.5
            ):  # the latest within a standard error
                kept = network._replace(first=network.first.copy(), second=network.second.copy())
    return kept


def _steps(fold: FoldData, part: Part, earned: Floats, places: Ints) -> Steps:
    before = np.maximum(places - fold.intervals[0], part.start[places])
    design = fold.design(part.rows[np.concatenate((places, before))])
    return Steps(design, earned[places].astype(np.float32), part.cost[places].astype(np.float32))
