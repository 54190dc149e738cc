import pytest

from tests.product.helpers import TINY, bars_frame, command, flags


@pytest.fixture(scope="session")
def bars_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "bars.csv"
    bars_frame(1500).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, bars_file):
    """A finished run's folder, and what the command printed. Tests must not change it."""
    run = tmp_path_factory.mktemp("first") / "run"
    ended = command("train", bars_file, "--out", run, *flags(TINY))
    assert ended.code == 0, ended.err
    return run, ended


@pytest.fixture(scope="session")
def run(first_run):
    return first_run[0]
