"""Reads the bars that a trained model is to trade."""

from collections.abc import Callable, Mapping
from typing import Any

from agent.config import resolve
from agent.errors import DataError, SettingsError
from agent.study.model import Model
from agent.study.source import Data, Source, read_source

_NOT_CARRIED_OVER = {"data.start": None, "data.end": None, "train.device": "auto"}


def read_new_bars(
    model: Model,
    data: Data,
    settings: Mapping[str, Any] | None,
    allowed: tuple[str, ...],
    warn: Callable[[str], None],
) -> Source:
    """Read as the run's were, but for its dates. The keys of `settings` must start as one of `allowed`."""
    given = resolve(None, settings).given
    for key in given:
        if not key.startswith(allowed):
            takes = ", ".join(f"{name}*" if name.endswith(".") else name for name in allowed)
            raise SettingsError(f"{key} cannot change after training. Only these can here: {takes}.")
    if data is None:
        raise DataError("This needs data: a file, a folder or a DataFrame.")
    source = read_source(data, model.config.updated({**_NOT_CARRIED_OVER, **given}))
    for text in source.warnings:
        warn(text)
    return source
