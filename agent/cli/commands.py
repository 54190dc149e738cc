"""The commands. Each imports what it needs when it runs, so that help answers at once."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

import agent
from agent.cli import listings
from agent.cli.conduct import Commands, process_manners, reported
from agent.config import resolve
from agent.config.sources import split_flags
from agent.dataset.reader import read_universe
from agent.errors import SettingsError
from agent.io.progress import printable, say

if TYPE_CHECKING:
    import pandas as pd

_DATA_HELP = "Price bars: a file, or a folder of files."
Run = Annotated[str, typer.Argument(metavar="RUN", help="The folder that train wrote.")]
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)]
OptionalData = Annotated[
    str | None, typer.Argument(metavar="DATA", help=f"{_DATA_HELP} Without it, a synthetic market.")
]
Out = Annotated[str, typer.Option(metavar="DIR", help="The folder to write to.")]
ConfigFile = Annotated[str | None, typer.Option(metavar="FILE", help="Settings in YAML. Flags override it.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster to train on, or local.")]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="GUARD", help="Let the bars pass a guard: wild_price, or wild_price:SYMBOL or :DATE."
    ),
]
AsOf = Annotated[str | None, typer.Option(metavar="TIME", help="The time to take as now, in ISO 8601.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_EVERYTHING = ("train.", "market.", "account.", "data.", "model.", "wandb.", "isv.")
SETTINGS_IN_HELP = {
    "train": _EVERYTHING,
    "sweep": _EVERYTHING,
    "predict": ("train.device", "market.", "account.", "data."),
    "orders": ("market.", "account.", "data."),
    "retrain": _EVERYTHING,
    "backtest": ("train.device", "market.", "account.", "data."),
    "inspect": ("data.",),
    "explain": (
        "train.steps",
        "train.seeds",
        "train.folds",
        "train.device",
        "data.join",
        "data.members",
        "market.fx",
    ),
}


class CommandWithSettings(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        super().format_help(ctx, formatter)
        prefixes = SETTINGS_IN_HELP[str(self.name)]
        if prefixes == _EVERYTHING:
            listings.print_first_settings(_EVERYTHING)
        else:
            listings.print_settings(prefixes)
        if any(parameter.name == "run" for parameter in self.params):
            print("\nHere the run's own settings stand in for these defaults.")


def _print_all_settings(asked: bool) -> None:
    if asked:
        listings.print_settings(_EVERYTHING)
        raise typer.Exit


HelpAll = Annotated[
    bool, typer.Option("--help-all", callback=_print_all_settings, is_eager=True, help="List every setting.")
]


app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"isv-agent {agent.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A trading agent that trains on price bars, tests itself on unseen ones and gives a verdict."""


@app.command(cls=CommandWithSettings)
@reported("Add --resume to go on from the last checkpoint.")
def train(
    context: typer.Context,
    out: Annotated[str, typer.Option(metavar="RUN", help="The run's folder. It is never overwritten.")],
    data: OptionalData = None,
    config: ConfigFile = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint in RUN.")] = False,
    help_all: HelpAll = False,
    ray: Ray = None,
) -> None:
    """Train a model, test it on bars that it has not seen, and say whether it has an edge."""
    print(agent.train(data, out, settings=context.obj, config=config, resume=resume, ray=ray))


@app.command(cls=CommandWithSettings)
@reported("The same command goes on from there.")
def explain(
    context: typer.Context,
    run: Run,
    out: Out,
    data: Annotated[
        str | None,
        typer.Argument(metavar="DATA", help="The run's bars, if they are no longer where they were."),
    ] = None,
    ray: Ray = None,
) -> None:
    """Say why a run came out as it did, and what to try next."""
    print(agent.explain(run, data, out, settings=context.obj, ray=ray))


@app.command(cls=CommandWithSettings)
@reported()
def predict(
    context: typer.Context,
    run: Run,
    data: Data,
    strict: Annotated[bool, typer.Option("--strict", help="Refuse bars that a guard warns of.")] = False,
    accept: Accept = None,
    as_of: AsOf = None,
) -> None:
    """Print the model's decision at each bar's close, as CSV."""
    _print_csv(
        agent.predict(run, data, settings=context.obj, strict=strict, accept=accept or (), as_of=as_of)
    )


@app.command(cls=CommandWithSettings)
@reported()
def orders(
    context: typer.Context,
    run: Run,
    data: Data,
    equity: Annotated[float, typer.Option(metavar="X", help="The account's value, in its own currency.")],
    positions: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV of symbol and units. Without it, none are held.")
    ] = None,
    accept: Accept = None,
    as_of: AsOf = None,
) -> None:
    """Print the orders, in units, that take a real account to the model's targets, as CSV."""
    _print_csv(
        agent.orders(run, data, equity, positions, settings=context.obj, accept=accept or (), as_of=as_of)
    )


@app.command(cls=CommandWithSettings)
@reported("The same command goes on from the last checkpoint.")
def retrain(
    context: typer.Context,
    run: Run,
    data: Data,
    out: Annotated[str, typer.Option(metavar="NEW", help="The new run's folder.")],
    help_all: HelpAll = False,
) -> None:
    """Judge a run's model on the bars that came since, and train its successor on them all."""
    print(agent.retrain(run, data, out, settings=context.obj))


@app.command(cls=CommandWithSettings)
@reported()
def backtest(context: typer.Context, run: Run, data: Data, out: Out) -> None:
    """Trade the model's decisions, and judge them on the bars it never saw."""
    print(agent.backtest(run, data, out, settings=context.obj))


@app.command()
@reported()
def compare(
    context: typer.Context,
    runs: Annotated[list[str], typer.Argument(metavar="RUN RUN [...]", help="Folders of runs or backtests.")],
    out: Annotated[str | None, typer.Option(metavar="DIR", help="A folder to write a report to.")] = None,
) -> None:
    """Rank runs, test the best against the luck of so many tries, and show how their settings differ."""
    _take_no_settings(context)
    print(agent.compare(*runs, out=out))


@app.command()
@reported()
def export(context: typer.Context, run: Run, out: Out) -> None:
    """Write the model as ONNX, with the specification of its inputs."""
    _take_no_settings(context)
    print(*(printable(str(path)) for path in agent.export(run, out)), sep="\n")


@app.command(cls=CommandWithSettings)
@reported("The same command goes on from the last finished trial.")
def sweep(
    context: typer.Context,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A sweep file, in W&B's YAML format.")],
    out: Out,
    trials: Annotated[int, typer.Option(metavar="N", help="Trials in all, the defaults among them.")],
    data: OptionalData = None,
    config: ConfigFile = None,
    ray: Ray = None,
    group: Annotated[
        int | None,
        typer.Option(metavar="N", help="Trials that train together. By default it suits the device."),
    ] = None,
    help_all: HelpAll = False,
) -> None:
    """Search for better settings, then test the winner once on sealed bars."""
    print(
        agent.sweep(
            file, data, out=out, trials=trials, settings=context.obj, config=config, ray=ray, group=group
        )
    )


@app.command(cls=CommandWithSettings)
@reported()
def inspect(context: typer.Context, data: Data, as_json: Json = False) -> None:
    """Show what is understood of a file: its columns, span, gaps and flaws."""
    config = resolve(None, context.obj)
    reading = read_universe(data, config.data, *config.market.cost_columns, doubts_follow=True)
    for text in reading.warnings:
        say(f"Warning: {text}")
    if as_json:
        print(json.dumps(reading.describe(), indent=2))
    else:
        listings.print_rows(reading.summary())


@app.command()
@reported()
def isv(context: typer.Context, as_json: Json = False) -> None:
    """List the slots of the internal state vector."""
    _take_no_settings(context)
    if as_json:
        print(json.dumps(listings.slot_records(), indent=2))
    else:
        listings.print_slots()


def _print_csv(table: "pd.DataFrame") -> None:
    from agent.io.outputs import csv_bytes

    sys.stdout.write(csv_bytes(table, for_program=True).decode())


def _take_no_settings(context: typer.Context) -> None:
    if context.obj:
        raise SettingsError(f"{context.info_name} takes no settings, but got --{next(iter(context.obj))}.")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. Settings' flags are taken out first, so they may stand anywhere."""
    with process_manners(), reported():
        rest, flags = split_flags(sys.argv[1:] if arguments is None else arguments)
        app(rest, prog_name="isv-agent", obj=flags)
