"""What a trial may see, how it is scored, and the record of what was tuned on."""

from collections.abc import Mapping
from typing import Any

from agent.config import Config, to_yaml
from agent.data.bars import Bars
from agent.data.folds import bars_needed
from agent.errors import DataError

SEALED_PARTS = 5  # the last one of them is sealed
_NOT_TUNED = ("train.trial", "train.device", "wandb.", "tuned.")


def seal(bars: Bars, config: Config) -> Bars:
    """The bars that a trial may see: all but the last fifth. Compute features from these, never before."""
    seen = len(bars) * (SEALED_PARTS - 1) // SEALED_PARTS
    needed = bars_needed(config.train.folds, config.train.test_share)
    if seen < needed:
        total = -(-needed * SEALED_PARTS // (SEALED_PARTS - 1))
        raise DataError(
            f"Too few bars: {len(bars):,}, where a trial of {config.train.folds} fold(s) needs at least "
            f"{total:,}, as the last fifth is sealed. Give more bars, or change --train.folds or "
            "--train.test_share."
        )
    return bars[:seen]


def objective(summary: Mapping[str, Any]) -> float:
    """A trial's score, from its run's summary: the ensemble's yearly Sharpe ratio, 0 if it never traded."""
    return float(summary["test"]["sharpe"] or 0.0)


def tuned_yaml(config: Config, seen: Bars) -> str:
    """A trial's settings as a `--config` file, with which `train` judges only the bars after `seen`."""
    settings = {key: value for key, value in config.flat().items() if not key.startswith(_NOT_TUNED)}
    record = {"tuned.fingerprint": seen.fingerprint(), "tuned.last_bar": str(seen[-1:].stamps()[0])}
    return to_yaml(record | settings)
