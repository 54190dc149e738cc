"""How a model has done since its training, in words."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent.dataset.reader.table import listed
from agent.io import formats


def live_sentence(live: Mapping[str, Any], who: str, test_ruined: bool, changed: Sequence[str]) -> str:
    """live: a summary's `live` or `previous`. changed: the symbols that only the test or these bars have."""
    bars = formats.plural(live["bars"], "bar")
    said = f"On the {bars} since its training, {who} returned {formats.gain(live['total_return'])}"
    if live["outcome"] is None:
        why = "ended in ruin" if test_ruined else "judged too few bars"
        return f"{said}. Its test {why}, so it set no range to expect."
    if live["expected_low"] == live["expected_high"] == 0:
        return f"{said}. Its test never traded, so it set no range to expect."
    said += f", {_against(live, formats.gain)} that its test led one to expect 9 times in 10."
    drawdown, correlation = live["drawdown"], live["correlation"]
    worst = formats.percent(drawdown["value"])
    said += f" Its worst drawdown was {worst}, {_against(drawdown, formats.percent)}."
    if correlation:
        said += (
            f" Its forecast's correlation with the next return was {_fine(correlation['value'])}, "
            f"{_against(correlation, _fine)}."
        )
    if live["edge_gone"]:
        said += " The edge has likely gone: it has fallen further behind its test than luck explains."
    elif live["bars_to_tell"]:
        delay = formats.plural(live["bars_to_tell"], "bar")
        said += f" The edge cannot be called gone; if it stopped, that would take {delay} or so to show."
    if changed:
        said += f" These ranges may not fit, since the instruments differ by {listed(changed)}."
    return said


def _against(figure: Mapping[str, Any], show: Callable[[float], str]) -> str:
    return (
        f"{figure['outcome']} the range of {show(figure['expected_low'])} to {show(figure['expected_high'])}"
    )


def _fine(value: float) -> str:
    return formats.number(value, 3)
