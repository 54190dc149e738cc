"""Statistics of returns among the instruments of each bar."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from agent.dataset.bars import Floats, Ints

Z_CLIP = 3.0
FACTORS = 5
FACTOR_BARS, REFIT_BARS = 250, 60  # the factors are those of so many earlier bars, and serve for so many
ITERATIONS = 4  # of subspace iteration in one refit, which starts from the last one's factors


class CrossSections(NamedTuple):
    """For each value, the number of its bar, from 0 and with none left out, and that of its instrument.

    Each method gives a result for each value.
    """

    bar: Ints
    instrument: Ints

    def mean(self, values: Floats) -> Floats:
        return (np.bincount(self.bar, values) / np.bincount(self.bar))[self.bar]

    def median(self, values: Floats) -> Floats:
        return pd.Series(values).groupby(self.bar).median().to_numpy()[self.bar]

    def z_scores(self, values: Floats) -> Floats:
        """Clipped, and then centred again. Equal values give 0."""
        centred = values - self.mean(values)
        scores = (centred / np.sqrt(self.mean(centred**2) + 1e-24)).clip(-Z_CLIP, Z_CLIP)
        return scores - self.mean(scores)

    def net_of_factors(self, values: Floats) -> Floats:
        """Less their projection on the leading principal components of earlier bars.

        The first `FACTOR_BARS` have none. An instrument counts as 0 on a bar that it lacks.
        """
        table = np.zeros((self.bar.max() + 1, self.instrument.max() + 1))
        table[self.bar, self.instrument] = values
        common, loadings = np.zeros_like(table), table[:FACTORS].T
        for first in range(FACTOR_BARS, len(table), REFIT_BARS):
            earlier, bars = table[first - FACTOR_BARS : first], slice(first, first + REFIT_BARS)
            for _ in range(ITERATIONS):
                loadings, sizes, _ = np.linalg.svd(earlier.T @ (earlier @ loadings), full_matrices=False)
            found = loadings[:, sizes > 1e-9 * sizes[0]]
            common[bars] = table[bars] @ found @ found.T
        return values - common[self.bar, self.instrument]
