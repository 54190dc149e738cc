"""A study whose groups train elsewhere gives the results of one that trains here."""

import pickle
from functools import partial

import numpy as np
import pytest

from agent.config import Config
from agent.dataset.universe import Universe
from agent.io.checkpoints import Checkpoints
from agent.io.progress import Observer
from agent.study import fit
from agent.study.executor import Executor, settled
from agent.study.fit import Engine
from agent.study.plan import Plan
from agent.study.record import Record
from agent.study.remote import RemotePopulation
from agent.study.source import Source
from benchmarks.markets import planted
from tests.clusters import losing_a_node, needs_ray
from tests.helpers import TINY, flags, start

# A batch this large makes groups of two members, so the six that lead need three tasks.
GROUPED = TINY | {"model.batch": 2048, "train.seeds": 3, "train.steps": 512}


def plan_of(seed, settings):
    source = Source(Universe((planted("trend", 1200, seed).bars,)), Config.of(settings), [], "trend")
    return Plan(Record.of(source, None).prepare(source.universe)[0], source.config)


class Backwards(Executor):
    """Stands in for a cluster whose last task ends first. It fails once it has given `results`."""

    workers = 2

    def __init__(self, backend, results=100):
        super().__init__(backend, Observer(quiet=True))
        self.results, self.tasks = results, []

    def poll(self, tasks, shared, journal, show):
        for index, task in reversed(list(enumerate(pickle.loads(pickle.dumps(tasks))))):
            if len(self.tasks) == self.results:
                raise ConnectionError
            self.tasks.append(task)
            yield [(index, settled(task.compute(self.engine(), task.prepare(shared)), None))]


def assert_same(outcome, expected):
    np.testing.assert_array_equal(outcome.trained.policies.critic, expected.trained.policies.critic)
    for spec, other in zip(outcome.specs, expected.specs, strict=True):
        np.testing.assert_array_equal(spec.forecast.position, other.forecast.position)


def test_groups_that_end_in_any_order_give_the_local_bits_and_resume_here(twin, tmp_path, monkeypatch):
    plan, cluster = plan_of(0, GROUPED), Backwards(twin)
    (local,) = Engine(twin).fit([plan])
    assert_same(Engine(twin, population=partial(RemotePopulation, cluster)).fit([plan])[0], local)
    assert len(cluster.tasks) == 5

    monkeypatch.setattr(fit, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    failing = partial(RemotePopulation, Backwards(twin, results=3))
    with pytest.raises(ConnectionError):
        Engine(twin, checkpoints=Checkpoints(tmp_path), population=failing).fit([plan])
    (resumed,) = Engine(twin, checkpoints=Checkpoints(tmp_path)).fit([plan])
    assert resumed.effort.resumed_from_step == round(512 * 6 / 9)
    assert_same(resumed, local)


def test_plans_on_several_markets_train_together_as_they_would_alone(twin):
    settings = TINY | {"train.seeds": 1, "train.steps": 256, "isv.hold_floor_gain": 0}
    plans = [plan_of(0, settings), plan_of(1, settings | {"train.test_share": 0.2})]
    (together,) = Engine(twin).fit_batches(plans)
    for outcome, plan in zip(together, plans, strict=True):
        assert any(spec.forecast.position.any() for spec in outcome.specs)
        assert_same(outcome, Engine(twin).fit([plan])[0])


@pytest.mark.slow
@needs_ray
def test_a_study_that_loses_a_node_ends_with_the_local_results(bars_file, tmp_path, loopback):
    line = ["train", bars_file, *flags(GROUPED | {"model.batch": 1024, "train.steps": 4096}), "--out"]
    with start(
        *line, tmp_path / "local", env=loopback | {"OMP_NUM_THREADS": "1"}
    ) as local:  # as a worker has
        assert local.communicate() and local.returncode == 0
    assert "on 2 CPUs of a Ray cluster" in losing_a_node("Training ", *line, tmp_path / "ray", env=loopback)
    for name in ("equity.csv", "trades.csv", "model.safetensors", "diag.jsonl"):
        assert (tmp_path / "ray" / name).read_bytes() == (tmp_path / "local" / name).read_bytes(), name
