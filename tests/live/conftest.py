import pytest

import agent
from tests.dataset.frames import frame_of
from tests.live.models import CPU, gapped_bars, random_model


@pytest.fixture(scope="session")
def bars():
    return gapped_bars()


@pytest.fixture(scope="session")
def model(bars):
    return random_model(bars)


@pytest.fixture(scope="session")
def run(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    model.save(folder)
    return folder


@pytest.fixture(scope="session")
def frame(bars):
    return frame_of(bars)


@pytest.fixture(scope="session")
def predictions(run, frame):
    return agent.predict(run, frame, settings=CPU)
