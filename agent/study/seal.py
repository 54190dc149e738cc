"""What a trial may see, how it is scored, and the record of what was tuned on."""

from agent.account.ensemble import Ensemble
from agent.config import Config, to_yaml
from agent.data.bars import Bars
from agent.data.folds import bars_needed
from agent.errors import DataError, SettingsError
from agent.evaluation.statistics import sharpe

SEALED_PARTS = 5  # the last one of them is sealed
_NOT_TUNED = ("train.trial", "train.device", "wandb.", "tuned.")


def seen_count(bars: int) -> int:
    """How many of so many bars come before the seal."""
    return bars * (SEALED_PARTS - 1) // SEALED_PARTS


def seal(bars: Bars, config: Config) -> Bars:
    """The bars that a trial may see: all but the last fifth. Compute features from these, never before."""
    seen = seen_count(len(bars))
    needed = bars_needed(config.train.folds, config.train.test_share)
    if seen < needed:
        total = -(-needed * SEALED_PARTS // (SEALED_PARTS - 1))
        raise DataError(
            f"Too few bars: {len(bars):,}, where a trial of {config.train.folds} fold(s) needs at least "
            f"{total:,}, as the last fifth is sealed. Give more bars, or change --train.folds or "
            "--train.test_share."
        )
    _check_still_sealed(bars, config)
    return bars[:seen]


def _check_still_sealed(bars: Bars, config: Config) -> None:
    """Refuse settings from an earlier sweep that has seen the bars which this one would seal."""
    tuned = config.tuned
    if tuned.last_time is not None and tuned.last_time >= bars.time[seen_count(len(bars))]:
        raise SettingsError(
            f"These settings were tuned on bars up to {tuned.last_bar}, so the last fifth of this data "
            "would not be unseen. Give later bars, or start from other settings."
        )


def walk_forward_sharpe(ensemble: Ensemble, bars: Bars) -> float:
    """A trial's objective. It takes all the test bars, even those that an earlier sweep tuned on."""
    return sharpe(ensemble.track, bars.time[ensemble.span.start : ensemble.span.stop])


def tuned_yaml(config: Config, seen: Bars) -> str:
    """A trial's settings as a `--config` file, with which `train` judges only the bars after `seen`."""
    settings = {key: value for key, value in config.flat().items() if not key.startswith(_NOT_TUNED)}
    record = {"tuned.fingerprint": seen.fingerprint(), "tuned.last_bar": str(seen[-1:].stamps()[0])}
    return to_yaml(record | settings)
