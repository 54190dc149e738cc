"""Damaged input, case by case. `run_case` raises on anything but a sound reading or one of our errors."""

import gzip
import json
import random
import re
import shutil
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agent.config import resolve, to_yaml
from agent.config.sources import split_flags
from agent.config.table import SETTINGS
from agent.dataset.reader import ReadOptions, read_universe
from agent.dataset.reader.keyed import read_positions
from agent.dataset.reader.long_table import as_frame
from agent.dataset.reader.side import read_side_file
from agent.dataset.terms import read_terms, terms_from_json, terms_to_json
from agent.errors import IsvAgentError
from benchmarks.markets.prepared import prepare
from tests.dataset.reader.forms import Writer
from tests.dataset.reader.samples import random_bars

_WORDS = r"""
0 -1 1 2 13 0.5 1,5 1e308 1e-320 1e999 nan inf -inf null true false ~ 3M 0x10 1_0 ² ٣ ½ 9223372036854775808
2024-02-30 9999-12-31 0001-01-01 1677-09-21 01/02/03 24:00 23:59:60 12:00 PM Z +25:00 EST Europe/Paris
2024 2024-03-31T02:30 20240131 45322 %Y %d %z %% %s ms point comma Date+Time + ../x / ACME
date time open high low close volume Adj_Close symbol bid ask year month day hour Ticker Price
Dividends split 2:1 5% (5) units lot known_at has_open NULL None none all UTC 105/11/01 Янв
" ' , ; | : # [ ] { } [[ {} [] - ! !!python/object &a *a <<: --- ? $ % ( ) \ \ud800 <html>
"""
BLANKS = ["", " ", "\t", "\n", "\r", "\r\n", "\0", "\ufeff", "\u2028", " " * 5000]
WORDS = [*_WORDS.split(), *BLANKS, "9" * 5000, "a," * 3000]
OBJECTS = [None, True, 1.5, -1, 2**70, np.nan, b"\xff", "\ud800", [], [1], {}, {"a": 1}, (), 1j, pd.NaT]
OBJECTS += [pd.NA, pd.Timestamp("2024"), pd.Timestamp("2024", tz="UTC"), pd.Timedelta("1h"), np.float32(2)]


def mutate(data: bytes, rng: random.Random) -> bytes:
    """A few edits, to bytes, fields, whole columns or lines."""
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        at = rng.choice([rng.randrange(len(data) + 1), rng.randrange(min(len(data), 200) + 1), len(data)])
        word, lines = rng.choice(WORDS).encode(), data.splitlines(keepends=True) or [b""]
        pieces = re.split(rb"([,;\t|\n:\"])", data)
        kind = rng.randrange(9)
        if kind == 0:
            data = data[:at] + rng.randbytes(rng.choice([1, 1, 4])) + data[at + 1 :]
        elif kind == 1:
            data = data[:at] + word + data[at:]
        elif kind == 2:
            data = data[:at] + data[at + rng.choice([1, 10, 300, len(data)]) :]
        elif kind == 3:
            pieces[rng.randrange(min(len(pieces), rng.choice([30, len(pieces)])))] = word
            data = b"".join(pieces)
        elif kind == 4:
            data = data.replace(data[at : at + rng.choice([1, 2, 4])] or b"\n", word[:20])
        elif kind == 5:
            column = re.compile(rb"^((?:[^,;\t|]*[,;\t|]){%d})[^,;\t|\r\n]*" % rng.randrange(7))
            kept = rng.choice([0, 1, 5])
            data = b"".join(
                lines[:kept] + [column.sub(lambda m, w=word: m[1] + w[:40], x) for x in lines[kept:]]
            )
        elif kind == 6:
            data = b"".join(lines[: rng.randrange(1, 9)])
        elif kind == 7:
            data = b"".join(lines[:1] + rng.choices(lines, k=rng.choice([2, len(lines)])))
        else:
            lines.insert(rng.randrange(len(lines)), rng.choice(lines))
            data = b"".join(lines)
    return data


@lru_cache(maxsize=64)
def clean_file(seed: int) -> bytes:
    writer = Writer(seed)
    writer.choices |= {"monthly": False} | ({"packed": None, "encoding": "utf-8"} if seed % 8 else {})
    return next(iter(writer.save(seed).files.values()))


def random_options(rng: random.Random) -> ReadOptions:
    settings: dict[str, Any] = {}
    for item in rng.sample(fields(ReadOptions), rng.choice([0] * 8 + [1, 1, 1, 3])):
        word = rng.choice([rng.choice(WORDS), str(rng.randrange(8)), rng.choice(WORDS) + rng.choice(WORDS)])
        special = {"day_first": rng.random() < 0.5, "adjusted": rng.choice(["none", "splits", "all"])}
        settings[item.name] = (word,) if item.default == () else special.get(item.name, word)
    return ReadOptions(**settings)


def check_reading(source: Any, rng: random.Random, options: ReadOptions | None = None, *costs: Any) -> None:
    universe = read_universe(source, options or random_options(rng), *costs)
    symbols = [bars.symbol for bars in universe.bars]
    assert symbols and symbols == sorted(set(symbols)), "symbols out of order"
    assert not set(symbols) & universe.left_out.keys(), "a symbol both read and left out"
    for bars in universe.bars:
        earned = bars.adjusted()
        prices = np.array([earned.open, earned.high, earned.low, earned.close])
        assert len(bars) and (np.diff(bars.time) > 0).all(), "stamps out of order"
        assert np.isfinite(prices).all() and (prices > 0).all(), "a price that is not positive"
        for cash in (bars.split, bars.spread, bars.price):  # a roll's gap may be negative
            assert cash is None or (np.isfinite(cash).all() and (cash >= 0).all()), "a cost or price below 0"
        assert bars.funding is None or np.isfinite(bars.funding).all(), "funding not finite"
        market = prepare(bars)
        assert np.isfinite(market.features).all() and np.isfinite(market.steps).all(), "features not finite"
    json.dumps([universe.describe(), universe.summary()], allow_nan=False)
    as_frame(universe.bars)


def fuzz_file(case: int, rng: random.Random, folder: Path) -> None:
    data = mutate(clean_file(case // 24), rng)
    (folder / "bars").write_bytes(gzip.compress(data, 1) if rng.random() < 0.05 else data)
    check_reading(folder / "bars", rng)


def fuzz_frame(case: int, rng: random.Random, folder: Path) -> None:
    frame = random_bars(rng.choice([1, 2, 5, 40]), case).reset_index()
    for _ in range(rng.randrange(1, 4)):
        column, value = rng.randrange(frame.shape[1]), rng.choice(rng.choice([WORDS, OBJECTS]))
        cells = frame.iloc[:, column].tolist()
        kind = rng.randrange(4)
        if kind == 0:
            frame.columns = pd.Index(
                [value if k == column else x for k, x in enumerate(frame.columns)], object
            )
        elif kind == 1:
            frame.index = pd.Index(cells, object)
        else:
            cells = [value if kind == 2 or rng.random() < 0.2 else cell for cell in cells]
            series = pd.Series(cells, frame.index, object)
            unencodable = "\ud800" in map(str, cells)  # pandas cannot hold it as a string
            frame.isetitem(column, series if unencodable else series.infer_objects())
    check_reading(frame, rng)


def saved(frame: pd.DataFrame, rng: random.Random, path: Path, damage: float = 0.9) -> Path:
    """As a spreadsheet of some country would save it, and then most likely damaged."""
    separator = rng.choice(",,,;\t")
    text = frame.to_csv(sep=separator, decimal="," if separator == ";" else ".")
    data = text.encode(rng.choice(["utf-8"] * 8 + ["utf-8-sig", "utf-16"]))
    path.write_bytes(mutate(data, rng) if rng.random() < damage else data)
    return path


def fuzz_universe(case: int, rng: random.Random, folder: Path) -> None:
    frames = {}
    for seed, symbol in enumerate(rng.sample(["AAA", "C", "LOW", "NULL", "0700", "^GSPC", "BRK.B"], 3)):
        bars = random_bars(rng.choice([2, 12, 40]), case + seed, step="D", price=50.0 * (seed + 1))
        rare = (np.arange(len(bars)) % 9 == 5) * 1.0
        frames[symbol] = bars.assign(Dividends=rare / 2, split=2 * rare, x=rare, cost=0.01)
    side_by_side = pd.concat(frames, axis=1, names=["Ticker", "Price"], sort=True)
    tables = [pd.concat(frames, names=["symbol"]), side_by_side, side_by_side.xs("close", axis=1, level=1)]
    if rng.random() < 0.3:
        shutil.rmtree(source := folder / "universe", ignore_errors=True)
        source.mkdir()
        for symbol, frame in frames.items():
            saved(frame, rng, source / f"{symbol}.csv", 0.5)
    else:
        source = saved(rng.choice(tables), rng, folder / "bars")
    options = rng.choice([None, None, ReadOptions(features=("x",)), ReadOptions(symbols=tuple(frames)[:2])])
    check_reading(source, rng, options, *rng.choices(["auto", None, None, "cost"], k=2))


def fuzz_side_file(case: int, rng: random.Random, folder: Path) -> None:
    frame = random_bars(rng.choice([1, 5, 40]), case, step=rng.choice(["D", "h", "MS"]))[["close"]] - 100
    frame = frame.assign(known_at=frame.index + pd.Timedelta("36h"), symbol="NA")
    frame = frame[["close", *rng.sample(["known_at", "symbol"], rng.randrange(3))]]
    side = read_side_file(saved(frame, rng, folder / "side"), ["close"], random_options(rng))
    assert len(side.time) and (side.time[1:] >= side.time[:-1]).all(), "stamps out of order"
    assert all(len(v) == len(side.time) and not np.isinf(v).any() for v in side.columns.values()), (
        "bad values"
    )


def fuzz_terms(case: int, rng: random.Random, folder: Path) -> None:
    columns = {"group": ["a", None], "fee_bps": [0.5, 2], "carry_long": ["5%", "0"], "funded": [True, False]}
    frame = pd.DataFrame(columns | {"lot": [1000, None]}, pd.Index(["NULL", "0700"], name="symbol"))
    terms = read_terms(saved(frame, rng, folder / "terms"))
    assert terms_from_json(json.loads(json.dumps(terms_to_json(terms), allow_nan=False))) == terms
    assert "" not in terms and all(own.lot is None or own.lot > 0 for own in terms.values()), "bad terms"


def fuzz_positions(case: int, rng: random.Random, folder: Path) -> None:
    frame = pd.DataFrame({"units": [1200.5, -3, 0]}, pd.Index(["NA", "0700", "BRK.B"], name="symbol"))
    positions = read_positions(saved(frame, rng, folder / "positions"))
    assert "" not in positions and np.isfinite(list(positions.values())).all(), "bad positions"


def fuzz_settings(case: int, rng: random.Random, folder: Path) -> None:
    some = dict(rng.sample(sorted(resolve().flat().items()), 12))
    text = to_yaml(some).encode()
    (folder / "config.yaml").write_bytes(mutate(text, rng) if case % 2 else text)
    keys = rng.sample(sorted(SETTINGS), rng.randrange(3))
    flags = [f"--{key}={rng.choice(WORDS)}" for key in keys]
    flags = [
        mutate(f.encode(), rng).decode(errors="surrogateescape") if rng.random() < 0.2 else f for f in flags
    ]
    overrides = split_flags(flags)[1] if rng.random() < 0.7 else {key: rng.choice(OBJECTS) for key in keys}
    config = resolve(folder / "config.yaml", overrides)
    assert np.isfinite(config.isv_row()).all(), "a slot that is not finite"
    to_yaml(config.flat()).encode()


TARGETS: list[Callable[[int, random.Random, Path], None]] = [
    *[fuzz_file] * 5,
    fuzz_frame,
    *[fuzz_universe] * 3,
    fuzz_side_file,
    fuzz_terms,
    fuzz_positions,
    *[fuzz_settings] * 2,
]


def run_case(case: int, folder: Path) -> str:
    """What was fuzzed and how it ended. A failure is raised."""
    rng = random.Random(case)
    target = rng.choice(TARGETS)
    name = target.__name__.removeprefix("fuzz_")
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            target(case, rng, folder)
        except IsvAgentError:
            return f"{name} refused"
    return f"{name} read"
