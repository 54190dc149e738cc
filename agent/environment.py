"""A Gymnasium environment over the agent's own ledger, folds and features. It needs the `gym` extra."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.config import resolve
from agent.core.records import LedgerTerms
from agent.dataset.doubts import condense
from agent.dataset.steps import STEP, Step
from agent.dataset.window import Window
from agent.errors import SettingsError
from agent.features.scaler import fit_scaler
from agent.forecast.policy_position import network_inputs
from agent.io.extras import install_command
from agent.ledger.flows import settle
from agent.study.record import Record
from agent.study.source import Data, load_source
from agent.study.windows import calendar_folds

try:
    import gymnasium
except ModuleNotFoundError:
    raise ModuleNotFoundError(f"agent.environment needs Gymnasium: {install_command('gym')}") from None

__all__ = ["TradingEnv"]

Observation = NDArray[np.float32]

HOLD, FLAT = 0, 1
# After Hold, each action's target as a share of max_exposure: flat, three longs, three shorts.
TARGETS = (0.0, *c.SIZES, *(-size for size in c.SIZES))
REWARD_CLIP = 20.0  # in volatilities; a cost can be thousands of them while a price stands still


class TradingEnv(gymnasium.Env[Observation, np.int64]):
    """One account, a step a bar, on one window of one of the folds that `train` would use.

    data, settings: as for `train`; with no data, the built-in market.
    part: a `train` episode starts at a random bar and lasts `isv.lane_bars` steps. A `validation` or
    `test` episode is the whole window, from flat, and its last fill closes the position.
    An order that cannot fill waits, until it can or another replaces it.

    The observation is the features, standardised on the fold's training window, then the account's
    three inputs. The reward is the net return in volatilities; `info` has the ledger's own figures.
    render_mode: with "ansi", `render` gives the step and the equity as a line of text.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012 (Gymnasium declares it so)

    def __init__(
        self,
        data: "Data | None" = None,
        settings: Mapping[str, object] | None = None,
        *,
        part: Literal["train", "validation", "test"] = "train",
        fold: int = 0,
        render_mode: str | None = None,
    ) -> None:
        # Libraries ask every environment for pictures, so another mode is no error. `gymnasium.make` warns.
        self.render_mode = render_mode if render_mode in self.metadata["render_modes"] else None
        if part not in ("train", "validation", "test"):
            raise SettingsError(f"part must be train, validation or test, not {part!r}.")
        source = load_source(data, resolve(None, settings))
        train = source.config.train
        if fold not in range(train.folds):
            raise SettingsError(f"fold must be from 0 to {train.folds - 1}, not {fold!r}.")
        record = Record.of(source, None)
        for text in source.warnings:
            warnings.warn(text, stacklevel=2)
        if source.universe.several:
            raise SettingsError("The environment trades one instrument. Choose it with data.symbol.")
        prepared, doubts = record.prepare(source.universe)
        for doubt in condense(doubts):
            warnings.warn(f"{doubt.sentence} {doubt.remedy}", stacklevel=2)
        windows, isv = calendar_folds(source.universe, source.config)[fold], source.config.slot_values()
        dataset, features, span = prepared.dataset, prepared.features, getattr(windows, part)
        mean, scale = fit_scaler(features.values[windows.train.start : windows.train.stop])
        rows, costs = slice(span.start, span.stop), dataset.costs
        self._features = np.clip((features.values[rows] - mean) * scale, -c.FEATURE_CLIP, c.FEATURE_CLIP)
        self._steps = dataset.steps[rows].copy()
        self._steps[:, STEP.vol] = features.volatility[rows]
        self._terms = LedgerTerms._make(
            map(float, (costs.rate, costs.carry_long, costs.carry_short, isv["stop_loss_vols"]))
        )
        self._isv, self._training = isv, part == "train"
        self._flat = Window.of(dataset, span, ends_flat=not self._training).flat[:, 0]
        self._equity, self._exposure, self._stop, self._waiting = 1.0, 0.0, 0.0, HOLD
        self._bar = self._end = 0

        self.action_space = gymnasium.spaces.Discrete(1 + len(TARGETS))
        shape = (self._features.shape[1] + c.ACCOUNT_INPUTS,)
        self.observation_space = gymnasium.spaces.Box(-c.FEATURE_CLIP, c.FEATURE_CLIP, shape, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._equity, self._exposure, self._stop, self._waiting = 1.0, 0.0, 0.0, HOLD
        self._bar, self._end = 0, len(self._steps) - 1
        if self._training:
            length = min(int(self._isv["lane_bars"]), self._end)
            self._bar = int(self.np_random.integers(self._end - length + 1))
            self._end = self._bar + length
        return self._observation(), {"equity": 1.0}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._bar >= self._end or not self._equity:
            raise gymnasium.error.ResetNeeded("The episode is over, or has not begun: call reset().")
        if not self.action_space.contains(action):
            raise gymnasium.error.InvalidAction(f"An action is an integer from 0 to 7, not {action!r}.")
        step = Step._make(self._steps[self._bar].tolist())
        chosen = FLAT if self._flat[self._bar] else int(action) or self._waiting
        self._bar += 1
        last, target = self._bar == self._end, self._target(chosen)
        fill = settle(self._exposure, target, self._stop, step, self._terms)
        equity, waited = self._equity * (1 + fill.net), fill.target != target
        self._equity, self._exposure, self._stop = equity, fill.exposure, fill.stop
        self._waiting = chosen if waited else HOLD
        reward = min(max(fill.net / step.vol, -REWARD_CLIP), REWARD_CLIP)
        info = {"target_exposure": target, "net": fill.net, "turnover": fill.turnover, "equity": equity}
        return self._observation(), reward, equity == 0, last and equity > 0, info | {"waited": waited}

    def render(self) -> Any:
        return f"bar {self._bar:,}, equity {self._equity:.6f}" if self.render_mode else None

    def _target(self, action: int) -> float:
        held, cap = self._exposure, self._isv["max_exposure"]
        if action == HOLD:
            return math.copysign(cap, held) if abs(held) > self._isv["drift_limit"] * cap else held
        return float(
            cap * (TARGETS[action - 1] if self._isv["allow_short"] else max(TARGETS[action - 1], 0.0))
        )

    def _observation(self) -> Observation:
        stop_distance = self._terms.stop_vols * float(self._steps[self._bar, STEP.vol])
        own = network_inputs(self._exposure, float(self._isv["max_exposure"]), self._stop, stop_distance)
        own_clipped = np.clip(own, -c.FEATURE_CLIP, c.FEATURE_CLIP)
        return np.concatenate((self._features[self._bar], own_clipped), dtype=np.float32)


gymnasium.register("IsvAgent-v0", entry_point=f"{__name__}:TradingEnv")
