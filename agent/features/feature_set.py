"""Which features a model reads."""

from collections.abc import Collection
from dataclasses import dataclass

from agent.errors import DataError
from agent.features import ranked
from agent.features.built_in import CROSS_FEATURES, OWN_FEATURES, RANKED_FEATURES
from agent.features.formulas import feature_graph

MAX_USER_FEATURES, MAX_FEATURES = 96, 125  # with the account's three, the networks take 128 inputs


@dataclass(frozen=True)
class FeatureSet:
    """The built-in features by name, then the user's columns, then the user's formulas.

    formulas: names and expressions. One whose name starts with `_` only serves the formulas after it.
    neutral: every trend is relative to the instrument's group, and the universe's trends are 0.
    lagged: a feature that depends on other instruments stands a bar later. Bars of one date close hours
    apart, so a fill at the deciding close could otherwise act on a close that was still to come. A neutral
    account hedges each instrument with the others, so there every feature waits.
    model_column: `model.column`, which the model reads for itself.
    """

    built_in: tuple[str, ...]
    columns: tuple[str, ...] = ()
    formulas: tuple[tuple[str, str], ...] = ()
    neutral: bool = False
    lagged: bool = False
    model_column: str | None = None

    def __post_init__(self) -> None:
        own, limit = len(self.names) - len(self.built_in), MAX_FEATURES - len(self.built_in)
        if own > (limit := min(limit, MAX_USER_FEATURES)):
            raise DataError(f"data.features and data.formulas give {own} features; the limit is {limit}.")

    @property
    def names(self) -> tuple[str, ...]:
        """Every feature, in the order of the columns."""
        formulas = (name for name, _ in self.formulas if not name.startswith("_"))
        return (*self.built_in, *self.columns, *formulas)

    @property
    def extra_columns(self) -> tuple[str, ...]:
        """What the bars must have of the user's: `columns`, then those that formulas or the model read."""
        read = feature_graph(self).columns if self.formulas else self.columns
        return read if self.model_column in (None, *read) else (*read, str(self.model_column))

    @property
    def several(self) -> bool:
        """Whether these are the features of a universe."""
        return not CROSS_FEATURES.keys().isdisjoint(self.built_in)


def built_in_features(several: bool) -> tuple[str, ...]:
    """The built-in features of a new study, on several instruments or on one."""
    return (*OWN_FEATURES, *(CROSS_FEATURES if several else ()))


def ranked_features(has: Collection[str]) -> tuple[str, ...]:
    """Those that a broad universe adds. has: which of `range`, `volume` and `groups` its bars have."""
    titles = (title for title, family in ranked.FAMILIES.items() if family.needs in (None, *has))
    return tuple(name for title in titles for name in ranked.FEATURES[title])


def leaving_room(built_in: tuple[str, ...], own: Collection[str]) -> tuple[str, ...]:
    """Without the ranked features that give way to the user's `own`: the last ones, and any namesakes."""
    kept = [name for name in built_in if name not in RANKED_FEATURES or name not in own]
    while len(kept) + len(own) > MAX_FEATURES and kept[-1] in RANKED_FEATURES:
        kept.pop()
    return tuple(kept)
