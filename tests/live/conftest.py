import pytest

from agent.io.progress import Observer
from agent.live.predict import predict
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
def predictions(model, bars):
    return predict(model, bars, CPU, Observer())
