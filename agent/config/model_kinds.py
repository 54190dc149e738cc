"""The `model` section: which kind of model is traded, and the shapes of the agent's networks."""

from dataclasses import dataclass, field, fields

from agent.core.shape import Shape
from agent.errors import SettingsError

KINDS = ("agent", "policy", "ridge", "mlp", "trees", "momentum", "forecast", "weights", "estimator")
TRAINED_KINDS = {"agent", "policy"}  # these train the agent's networks
COLUMN_KINDS = {"forecast", "weights"}
POSITION_KINDS = {"policy", "weights"}  # these give positions and no forecast, so they cannot be blended
# Only the discrete policy has a use for these.
POLICY_SETTINGS = (
    "account.netting",
    *(f"isv.kelly_{name}" for name in ("fraction", "alpha", "min_trades", "warmup_floor", "two_outcomes")),
)
_KIND_HELP = (
    "agent, policy, ridge, mlp, trees, momentum, forecast or weights. Several, with commas, are blended."
)


@dataclass(frozen=True)
class ModelSettings(Shape):
    kind: str | None = field(default=None, metadata={"help": _KIND_HELP})
    column: str | None = field(
        default=None, metadata={"help": "Your column, for the kinds forecast and weights."}
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        kinds = self.named_kinds
        if unknown := [kind for kind in kinds if kind not in KINDS]:
            raise SettingsError(f"model.kind has {unknown[0]!r:.40}. It takes {_KIND_HELP}")
        if len(kinds) > 1 and (alone := POSITION_KINDS.intersection(kinds)):
            raise SettingsError(
                f"model.kind={min(alone)} gives positions, not a forecast, and cannot be blended."
            )
        if self.column is None and (needs := COLUMN_KINDS.intersection(kinds)):
            raise SettingsError(f"model.kind={min(needs)} needs model.column, the name of your column.")

    @property
    def named_kinds(self) -> tuple[str, ...]:
        """Those that `kind` names, in the order of `KINDS`; none if it is unset."""
        named = {kind.strip() for kind in self.kind.split(",")} if self.kind is not None else set()
        return (*(kind for kind in KINDS if kind in named), *sorted(named.difference(KINDS)))

    @property
    def shape(self) -> Shape:
        return Shape(**{item.name: getattr(self, item.name) for item in fields(Shape)})
