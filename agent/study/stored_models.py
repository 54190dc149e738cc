"""Each kind of model as arrays and JSON facts, for the model's file. None of them is ever a pickle."""

from collections.abc import Mapping
from typing import Any

from agent.config import Config
from agent.core.members import Policies
from agent.dataset.costs import Costs
from agent.errors import RunError, SettingsError
from agent.forecast.calibrated import CalibratedModel
from agent.forecast.calibration import Blend
from agent.forecast.column import ColumnWeights
from agent.forecast.ensemble import Schedule
from agent.forecast.estimator import Estimator
from agent.forecast.kinds import REGRESSORS
from agent.forecast.model import Model
from agent.forecast.policy import EnsembleMember, Policy
from agent.forecast.policy_position import Kelly
from agent.io.storage import Arrays


def model_to_stored(model: Model) -> tuple[Arrays, dict[str, Any]]:
    if isinstance(model, Policy):
        return model.policies.arrays(), {"members": model.members}
    if not isinstance(model, CalibratedModel):
        return {}, {}
    arrays = {
        f"{kind}/{name}": array
        for kind, one in model.regressors.items()
        for name, array in one.arrays().items()
    }
    seeds = [(seed, blend.to_json()) for seed, blend in model.seeds.items()]
    return arrays, {"blend": model.blend.to_json(), "seeds": seeds}


def model_from_stored(
    arrays: Arrays, facts: Mapping[str, Any], config: Config, estimator: Any = None
) -> Model:
    """estimator: the user's own, fitted, if the run's model is one. `StoredModel` sets a policy's cap."""
    if estimator is not None and "estimator" not in config.kinds:
        raise SettingsError(
            f"model is given, but this run's model.kind is {','.join(config.kinds)}. Leave it out."
        )
    if "policy" in config.kinds:
        members = tuple(
            EnsembleMember(seed, share, Schedule(*schedule), Kelly(*kelly))
            for seed, share, schedule, kelly in facts["members"]
        )
        return Policy(Policies(**arrays), members, Costs.of(config), None)
    if "weights" in config.kinds:
        return ColumnWeights(config.model.column or "")
    regressors = {}
    for kind in config.kinds:
        own = {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{kind}/")}
        try:
            regressor = REGRESSORS[kind](**own)
        except TypeError:
            raise RunError(
                f"The stored {kind} model has other parts than this isv-agent's. Upgrade it."
            ) from None
        regressors[kind] = regressor.given(estimator) if isinstance(regressor, Estimator) else regressor
    seeds = {seed: Blend.from_json(blend) for seed, blend in facts["seeds"]}
    return CalibratedModel(regressors, Blend.from_json(facts["blend"]), seeds)
