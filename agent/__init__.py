"""A self-tuning reinforcement-learning trading agent that tests itself on bars it never saw.

The names in `__all__` are the whole public interface. Each loads on first use, so importing is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from agent.errors import DataError, IsvAgentError, RunError, SettingsError
from agent.version import __version__ as __version__

if TYPE_CHECKING:
    from agent.api import (
        backtest,
        compare,
        explain,
        export,
        load,
        open_run,
        orders,
        predict,
        retrain,
        sweep,
        train,
    )
    from agent.comparison.compare import Comparison
    from agent.explanation.result import Explanation
    from agent.live.predictor import Decision, Predictor
    from agent.study.result import Result
    from agent.tuning.result import SweepResult

__all__ = [
    "Comparison",
    "DataError",
    "Decision",
    "Explanation",
    "IsvAgentError",
    "Predictor",
    "Result",
    "RunError",
    "SettingsError",
    "SweepResult",
    "backtest",
    "compare",
    "explain",
    "export",
    "load",
    "open_run",
    "orders",
    "predict",
    "retrain",
    "sweep",
    "train",
]

_HOMES = {
    "Comparison": "comparison.compare",
    "Decision": "live.predictor",
    "Explanation": "explanation.result",
    "Predictor": "live.predictor",
    "Result": "study.result",
    "SweepResult": "tuning.result",
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'agent' has no attribute {name!r}")
        return getattr(importlib.import_module(f"agent.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
