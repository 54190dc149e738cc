"""What a trial started by `wandb agent` needs beyond its command line."""

import os
from pathlib import Path
from typing import TypeVar

from agent.config.table import canonical
from agent.config.yaml_file import Block, load_yaml
from agent.errors import SettingsError
from agent.tuning.space import check_sweepable

DATA_VARIABLE, CONFIG_VARIABLE = "ISV_AGENT_DATA", "ISV_AGENT_CONFIG"
SYNTHETIC = "synthetic"

Data = TypeVar("Data")
File = TypeVar("File")


def agent_inputs(data: Data | None, config: File | None) -> tuple[Data | str | None, File | str | None]:
    """`train`'s DATA and `--config`. Under `wandb agent`, the environment names those left out.

    There, no data is an error rather than the built-in market: a whole sweep on the wrong bars
    would look like any other.
    """
    if not os.environ.get("WANDB_SWEEP_ID"):
        return data, config
    _check_swept()
    file = config if config is not None else os.environ.get(CONFIG_VARIABLE) or None
    if data is not None:
        return data, file
    named = os.environ.get(DATA_VARIABLE)
    if not named:
        raise SettingsError(
            f"This W&B sweep names no data. Start the agent as `{DATA_VARIABLE}=bars.csv wandb agent ...`, "
            f"or with {DATA_VARIABLE}={SYNTHETIC} for the built-in market."
        )
    return None if named == SYNTHETIC else named, file


def _check_swept() -> None:
    """Refuse a sweep over costs or data. The service picks the values, so it shows from the second trial.

    The agent leaves each trial's values in a file, beside those of the trials before it.
    """
    own = Path(os.environ.get("WANDB_SWEEP_PARAM_PATH", ""))
    if not own.is_file():
        return
    first = min(own.parent.glob("config-*.yaml"), key=os.path.getmtime, default=own)
    now, before = (load_yaml(path, "trial's values") for path in (own, first))
    if not (isinstance(now, Block) and isinstance(before, Block)):  # another agent is still writing it
        return
    for key, value in now.items():
        if before.get(key, value) != value:
            check_sweepable(canonical(key))
