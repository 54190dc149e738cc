"""What one of the engine's checkpoints holds."""

from dataclasses import dataclass, field, fields
from typing import Any

from agent.config import Config
from agent.core.members import History, Policies, Trained
from agent.io.checkpoints import Checkpoints
from agent.io.progress import Observer
from agent.io.storage import Arrays
from agent.isv.slots import INTERVAL
from agent.study import upgrade
from agent.study.outcome import Effort


@dataclass
class Saved:
    """step: the steps that a member has had. trained: the members that have finished, in training order.

    effort: that of the whole training, once it is over. population: the state of the members in training.
    """

    step: int = 0
    trained: Trained | None = None
    effort: Effort | None = None
    population: Arrays = field(default_factory=dict)

    @classmethod
    def latest(cls, checkpoints: Checkpoints | None, config: Config, observer: Observer) -> "Saved":
        """The newest checkpoint that is whole; with none, the beginning."""
        found = checkpoints and checkpoints.latest(observer.warn)
        if not found:
            return cls()
        arrays, facts = found
        observer.note(f"Resuming from step {facts['step']:,}." if "step" in facts else "Resuming.")
        parts = upgrade.checkpoint_parts(upgrade.todays_slots(arrays, facts, config), facts)
        step, trained = facts.get("step", 0), _unpack(parts["trained"]) if "trained" in parts else None
        effort = Effort(step, facts["backend"], facts["steps_per_s"], step) if "backend" in facts else None
        return cls(step, trained, effort, parts.get("population", {}))

    def write(self, checkpoints: Checkpoints) -> None:
        trained = _pack(self.trained) if self.trained else {}
        parts = {"population": self.population, "trained": trained}
        arrays = {f"{stage}/{name}": array for stage, part in parts.items() for name, array in part.items()}
        facts = {"step": self.step, **(vars(self.effort) if self.effort else {})}
        checkpoints.save(arrays, facts | {"slots": upgrade.slot_table()})

    @property
    def intervals(self) -> list[int]:
        """Those of the members that have begun, in training order."""
        rows = [self.trained.policies.isv] if self.trained else []
        rows += [
            self.population[name] for name in ("finished.isv", "training.isv") if name in self.population
        ]
        return [round(interval) for part in rows for interval in part[:, INTERVAL.index].tolist()]

    def take_population(self) -> Arrays:
        """Only once, since it is that of the first population to be trained."""
        taken, self.population = self.population, {}
        return taken


def _pack(trained: Trained) -> Arrays:
    arrays = dict(vars(trained))
    for prefix in ("policies", "history"):
        if part := arrays.pop(prefix):
            arrays |= {f"{prefix}.{name}": array for name, array in vars(part).items()}
    return arrays


def _unpack(arrays: Arrays) -> Trained:
    def part(kind: Any, prefix: str) -> Any:
        return kind(**{item.name: arrays.pop(f"{prefix}.{item.name}") for item in fields(kind)})

    history = part(History, "history") if "history.isv" in arrays else None
    return Trained(policies=part(Policies, "policies"), history=history, **arrays)
