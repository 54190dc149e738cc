"""The user's own feature columns. A gap in one is only ever filled from the past."""

import numpy as np

from agent.dataset.bars import Floats, Mask
from agent.dataset.phrases import plural
from agent.dataset.reader.table import Column, Log, matches
from agent.errors import DataError

_LARGEST = 1e30  # features are float32, which ends at 3e38
NOT_A_FEATURE = f"is not a number between -{_LARGEST:g} and {_LARGEST:g}. Encode categories as numbers."
_MISSING = r"(?i)^(?:|[-.?]+|[-+]?inf(?:inity)?|-?nan|nat|n\.?/?a\.?|<na>|null|none|nil|missing|.*#.*)$"


def feature_values(column: Column, numbers: Floats) -> tuple[Floats, Mask]:
    """The column's `numbers`, with true and false as 1 and 0, and the cells that cannot be a feature's."""
    bad = np.abs(numbers) > _LARGEST
    if not column.is_numeric and np.isnan(numbers).any():
        text = column.text()
        numbers[matches(text, "(?i)^(?:true|yes)$")] = 1.0
        numbers[matches(text, "(?i)^(?:false|no)$")] = 0.0
        bad |= np.isnan(numbers) & ~is_missing(column)
    return numbers, bad


def is_missing(column: Column) -> Mask:
    return matches(column.text().fill_null(""), _MISSING)


def carry_forward(values: Floats) -> Floats:
    """Each NaN replaced by the last number before it, if there is one."""
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]


def carry_both_ways(values: Floats) -> Floats:
    """`carry_forward`, with the first number also standing for those before it. Not for features."""
    return carry_forward(np.append(values[np.isnan(values).argmin()], values[1:]))


def fill_features(
    extra: dict[str, Floats], features: tuple[str, ...], pooled: bool, member: Mask | bool, log: Log
) -> tuple[dict[str, Floats], int]:
    """The columns with gaps carried over, and the first bar at which all of `features` have begun.

    Only formulas read the other columns, which stay missing until they begin.
    pooled: among other instruments, where a feature that has not begun is 0, so that it costs no bars.
    member: the bars on which the instrument may be held, and so needs a value.
    """
    filled, starts = {}, {}
    for name, values in extra.items():
        missing = np.isnan(values)
        if missing[0] and (pooled or (name not in features and not missing.all())):
            waiting, is_feature = np.logical_and.accumulate(missing), name in features
            values, missing = np.where(waiting, 0.0 if is_feature else np.nan, values), missing & ~waiting
            where = "any bar" if waiting.all() else f"the first {plural(int(waiting.sum()), 'bar')}"
            if (waiting & member).any():
                effect = "counts as 0" if is_feature else "counts as missing"
                log.warn(f"The feature {name!r} has no value in {where}, and {effect} there.")
            if waiting.all():
                filled[name] = values
                continue
        if missing.all():
            raise DataError(f"The column {name!r} holds no numbers.")
        starts[name] = int(missing.argmin())
        filled[name] = carry_forward(values) if missing.any() else values
        if gaps := int(missing.sum()) - starts[name]:
            log.warn(
                f"The feature {name!r} is missing or infinite in {plural(gaps, 'bar')}, "
                "where its last value stands."
            )
        if len(values) > 30 and np.nanmin(values) == np.nanmax(values):
            log.warn(f"The feature {name!r} never changes, so nothing can be learned from it.")
    start = max(starts.values(), default=0)
    if start:
        late = max(starts, key=lambda name: starts[name])
        log.rows_dropped += start
        log.warn(f"Dropped the first {plural(start, 'bar')}, where the feature {late!r} has no value yet.")
    return filled, start
