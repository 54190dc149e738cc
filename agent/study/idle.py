"""Warns of settings that the kind of model has no use for."""

from collections.abc import Iterator

from agent.config import Config
from agent.config.model_kinds import COLUMN_KINDS, POLICY_SETTINGS


def idle_model_settings(config: Config, ray: str | None) -> Iterator[str]:
    """A baseline may use them, but what the run trades does not."""
    kinds = config.kinds
    idle = [] if "policy" in kinds else config.changed(POLICY_SETTINGS)
    if COLUMN_KINDS.isdisjoint(kinds):
        idle += config.changed(["model.column"])
    if "weights" in kinds:
        idle += config.changed(["account.neutral", "account.target_volatility"])
    if not config.trains_agent:
        idle += ["--ray"] * (ray is not None) + ["train.device"] * config.train.device.startswith("cuda")
    for name in idle:
        yield f"{name} has no effect on model.kind={','.join(kinds)}."
