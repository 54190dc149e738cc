"""The regressors, by their names in `model.kind`. `policy` and `weights` give positions, and are apart."""

from agent.forecast.column import ColumnForecast
from agent.forecast.critic import Critic
from agent.forecast.estimator import Estimator
from agent.forecast.mlp import Mlp
from agent.forecast.momentum import Momentum
from agent.forecast.regressor import Regressor
from agent.forecast.ridge import Ridge
from agent.forecast.trees import Trees

REGRESSORS: dict[str, type[Regressor]] = {
    "agent": Critic,
    "ridge": Ridge,
    "mlp": Mlp,
    "trees": Trees,
    "momentum": Momentum,
    "forecast": ColumnForecast,
    "estimator": Estimator,
}
