import os
import re
import shlex
import subprocess
import sys

import pandas as pd

import agent
from tests.helpers import ROOT, bars_frame

PAGE = ROOT / "docs" / "recipes" / "wandb-sweep.md"
# The page's two edits to the package, made in memory, and then the command with its training cut short.
EDITED = """
import os
from agent import controllers
from agent.isv import slots

exec(os.environ["SLOT_LINES"], vars(slots))
controllers.__path__.append(os.getcwd())
from agent.cli import main
from agent.core.shape import Shape
from tests.shortened import shorten

shorten(setattr)
Shape.ticks = lambda shape, steps: 12  # enough for the controllers to run
main()
"""


def write(folder):
    yesterday = pd.Timestamp.now("UTC").normalize() - pd.Timedelta(days=1)
    bars_frame(2000).assign(timestamp=pd.date_range(end=yesterday, periods=2000)).to_csv(
        folder / "bars.csv", index=False
    )


def check(folder):
    assert agent.open_run(folder / "runs" / "tuned").summary["test"]["bars"] == 400
    assert len(pd.read_csv(folder / "orders.csv")) == 1

    blocks = re.findall(r"^```(?:py|console)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    slot_lines, controller, line = blocks
    (folder / "hold_floor_gain.py").write_text(controller)
    variables = os.environ | {"PYTHONPATH": str(ROOT), "SLOT_LINES": slot_lines}
    subprocess.run([sys.executable, "-c", EDITED, *shlex.split(line)[1:]], env=variables, check=True)
    defaults = pd.read_json(folder / "runs/hold/trials/000000/diag.jsonl", lines=True)
    assert len({outputs["hold_floor_gain"] for outputs in defaults["controllers"]}) > 1
