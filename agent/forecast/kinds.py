"""The regressors, by their names in `model.kind`. `policy` and `weights` give positions, and are apart."""

from collections.abc import Collection
from typing import Any

from agent.errors import SettingsError
from agent.forecast.calibrated import CalibratedModel
from agent.forecast.column import ColumnForecast
from agent.forecast.critic import Critic
from agent.forecast.estimator import Estimator
from agent.forecast.mlp import Mlp
from agent.forecast.model import Model
from agent.forecast.momentum import Momentum
from agent.forecast.regressor import Regressor
from agent.forecast.ridge import Ridge
from agent.forecast.trees import Trees, lightgbm

REGRESSORS: dict[str, type[Regressor]] = {
    "agent": Critic,
    "ridge": Ridge,
    "mlp": Mlp,
    "trees": Trees,
    "momentum": Momentum,
    "forecast": ColumnForecast,
    "estimator": Estimator,
}


def require_parts(kinds: Collection[str], estimator: Any) -> None:
    """Refuse, before any training, kinds that could not be fitted. estimator: the user's own."""
    if "trees" in kinds:
        lightgbm()
    if estimator is None and "estimator" in kinds:
        raise SettingsError("model.kind=estimator needs your estimator. From Python, pass it as model=.")
    if estimator is not None and "estimator" not in kinds:
        raise SettingsError(
            f"model is given, but model.kind is {','.join(kinds)}. Add estimator to blend them."
        )
    if estimator is not None and not all(
        callable(getattr(estimator, name, None)) for name in ("fit", "predict")
    ):
        raise SettingsError(
            f"model must have scikit-learn's fit and predict, and {estimator!r:.60} does not."
        )


def fitted_estimator(model: Model | None) -> Any:
    """The fitted copy of the user's estimator that a model holds, if any."""
    own = model.regressors.get("estimator") if isinstance(model, CalibratedModel) else None
    return own.fitted if isinstance(own, Estimator) else None
