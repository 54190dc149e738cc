"""The sizes that are compiled into the kernels. Members that train together share them."""

from dataclasses import dataclass, fields

from agent.constants import ACTION_MEMORY
from agent.errors import SettingsError

SHAPE_BOUNDS = {
    "lanes": (1, 16_384),
    "horizon": (1, 256),
    "hidden": (8, 128),
    "batch": (1, 16_384),
    "replay": (64, 1_048_576),
}


@dataclass(frozen=True)
class Shape:
    """The sizes in the `model` section of the settings."""

    lanes: int = 256  # accounts that a member trades side by side
    horizon: int = 8  # bars that each lane moves in a tick
    hidden: int = 64  # width of the critic's two hidden layers
    batch: int = 512  # replay rows a tick; each gives a target for all four directions
    replay: int = 131_072  # rows in a member's replay ring

    def __post_init__(self) -> None:
        for field in fields(Shape):
            value, (low, high) = getattr(self, field.name), SHAPE_BOUNDS[field.name]
            if not low <= value <= high:
                raise SettingsError(f"model.{field.name} must lie between {low} and {high}, not {value}.")
        if self.replay < self.steps_per_tick:
            raise SettingsError(
                f"model.replay ({self.replay}) must hold one tick: model.lanes x model.horizon "
                f"is {self.steps_per_tick}."
            )

    @property
    def steps_per_tick(self) -> int:
        return self.lanes * self.horizon

    @property
    def rows(self) -> int:
        """The most rows that one stage of a tick puts through a member's critic."""
        return max(4 * self.batch, self.steps_per_tick)

    @property
    def action_alpha(self) -> float:
        """A tick's weight in the average of the action distribution."""
        return 1 - (1 - 1 / ACTION_MEMORY) ** self.steps_per_tick

    def ticks(self, steps: int) -> int:
        """The ticks that give a member at least `steps` steps."""
        return max(1, -(-steps // self.steps_per_tick))
