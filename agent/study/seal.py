"""What a trial may see, how it is scored, and the record of what was tuned on."""

from agent.config import Config, to_yaml
from agent.dataset.folds import bars_needed
from agent.dataset.universe import Universe
from agent.errors import DataError, SettingsError
from agent.evaluation.statistics import information_ratio
from agent.ledger.backtest import Backtest
from agent.study.windows import calendar_folds

SEALED_PARTS = 5  # the last one of them is sealed
_NOT_TUNED = ("train.trial", "train.device", "wandb.", "tuned.")


def seen_count(bars: int) -> int:
    """How many of so many bars come before the seal."""
    return bars * (SEALED_PARTS - 1) // SEALED_PARTS


def seal(universe: Universe, config: Config) -> Universe:
    """The bars that a trial may see: all but the last fifth. Compute features from these, never before."""
    seen = seen_count(len(universe))
    needed = bars_needed(config.train.folds, config.train.test_share)
    if seen < needed and config.train.test_start is None:
        total = -(-needed * SEALED_PARTS // (SEALED_PARTS - 1))
        raise DataError(
            f"Too few bars: {len(universe):,}, where a trial of {config.train.folds} fold(s) needs at least "
            f"{total:,}, as the last fifth is sealed. Give more bars, or change --train.folds or "
            "--train.test_share."
        )
    _check_still_sealed(universe, config)
    calendar_folds(universe.head(seen), config)  # it refuses a train.test_start among the sealed bars
    return universe.head(seen)


def _check_still_sealed(universe: Universe, config: Config) -> None:
    """Refuse settings from an earlier sweep that has seen the bars which this one would seal."""
    tuned = config.tuned
    if tuned.last_time is not None and tuned.last_time >= universe.time[seen_count(len(universe))]:
        raise SettingsError(
            f"These settings were tuned on bars up to {tuned.last_bar}, so the last fifth of this data "
            "would not be unseen. Give later bars, or start from other settings."
        )


def walk_forward_sharpe(backtest: Backtest) -> float:
    """A trial's objective, over the benchmark or cash. It takes even the bars that were tuned on before."""
    return information_ratio(backtest.curve, backtest.time)


def tuned_yaml(config: Config, seen: Universe) -> str:
    """A trial's settings as a `--config` file, with which `train` judges only the bars after `seen`."""
    settings = {key: value for key, value in config.flat().items() if not key.startswith(_NOT_TUNED)}
    record = {"tuned.fingerprint": seen.fingerprint(), "tuned.last_bar": seen.timestamp(-1)}
    return to_yaml(record | settings)
