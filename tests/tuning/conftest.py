import pytest

from agent.training.population import Population
from benchmarks.markets import planted
from tests.tuning import tiny


@pytest.fixture(scope="session")
def trend_bars():
    return planted("trend", 2000, 0).bars


@pytest.fixture(scope="session")
def bars_file(trend_bars, tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "bars.csv"
    tiny.frame(trend_bars).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def random_file(tmp_path_factory):
    return tiny.sweep_file(tmp_path_factory.mktemp("random"))


@pytest.fixture(scope="session")
def swept(random_file, bars_file, tmp_path_factory):
    """A finished random sweep of 6 trials, in groups of 2. Leave its folder as it is."""
    return tiny.sweep(random_file, bars_file, tmp_path_factory.mktemp("swept"), 6, group=2)


@pytest.fixture
def populations(monkeypatch):
    """The (markets, members, shape) of every population that is built in this process."""
    built, build = [], Population.__init__

    def record(self, markets, members, shape, *arguments, **options):
        built.append((markets, members, shape))
        build(self, markets, members, shape, *arguments, **options)

    monkeypatch.setattr(Population, "__init__", record)
    return built
