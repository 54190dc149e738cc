"""The package as users get it: installed away from the checkout, from a wheel or from a git URL."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import agent
from tests.helpers import DATA, ROOT, TINY, flags

pytestmark = pytest.mark.slow

# In order, each with a file that it must leave.
_COMMANDS = [
    (["inspect", "DATA"], None),
    (["train", "DATA", "--out", "run", *flags(TINY)], "run/report.html"),
    (["predict", "run", "DATA"], None),
    (["orders", "run", "DATA", "--equity", "10000", "--accept", "old_bars"], None),
    (["explain", "run", "--out", "why"], "why/report.html"),
]
_TRAIN_WITH_NO_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys("wandb optuna ray gymnasium onnx openpyxl pydantic triton".split()))
import agent
agent.train(sys.argv[1], settings={"train": {"steps": 1, "folds": 1, "seeds": 1, "device": "cpu"}})
print(agent.__file__)
"""


def call(*line, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ended = subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's package, committed afresh, so that a file which git ignores goes missing."""
    if shutil.which("git") is None:
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "agent", folder / "agent", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Package"]):
        call(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    pytest.importorskip("build.env", reason="needs the dev extra")
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(repository):
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel, repository):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for path in (repository / "agent").rglob("*") if path.is_file())
    assert packed == {
        path.relative_to(repository).as_posix() for path in files if "__pycache__" not in path.parts
    }
    assert "agent/py.typed" in packed


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_it_installs_and_trains_outside_the_checkout(source, request, bars_file, tmp_path):
    home = tmp_path / "environment"
    venv.create(home)
    places = sysconfig.get_paths("venv", {"base": str(home), "platbase": str(home)})
    python, command = Path(places["scripts"], "python"), Path(places["scripts"], "isv-agent")
    pip = [sys.executable, "-m", "pip", "--python", home]
    call(*pip, "install", "--no-deps", request.getfixturevalue(source), cwd=tmp_path)
    # It borrows this environment's dependencies, since torch alone is gigabytes.
    Path(places["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    data = DATA / "markets" / "spy_1d.csv.gz" if DATA.is_dir() else bars_file
    assert call(command, "--version", cwd=tmp_path) == f"isv-agent {agent.__version__}\n"
    for line, file in _COMMANDS:
        printed = call(command, *(data if word == "DATA" else word for word in line), cwd=tmp_path)
        assert printed and (file is None or (tmp_path / file).stat().st_size), line
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["test"]["bars"] >= 600
    assert Path(call(python, "-c", _TRAIN_WITH_NO_EXTRAS, data, cwd=tmp_path).strip()).is_relative_to(home)
