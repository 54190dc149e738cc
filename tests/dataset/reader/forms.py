"""The same bars saved in a random form, for the property test and the fuzzer."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from dataclasses import dataclass, field
from datetime import timedelta, timezone

import openpyxl
import pandas as pd

from tests.dataset.reader.samples import COLUMNS, random_bars

# The date, the time, then open, high, low, close and volume; and a legacy encoding that can write them.
LANGUAGES = [
    ("Date Time Open High Low Close Volume", "cp1252"),
    ("<DATE> <TIME> <OPEN> <HIGH> <LOW> <CLOSE> <VOL>", "ascii"),
    ("trade_date trade_time open_price high_price low_price close_price base_volume", "ascii"),
    ("TradeDate BarTime PX_OPEN PX_HIGH PX_LOW PX_LAST PX_VOLUME", "ascii"),
    ("d t o h l c v", "ascii"),
    ("Datum Uhrzeit Eröffnungskurs Tageshoch Tagestief Schlusskurs Volumen", "cp1252"),
    ("Date Heure Ouverture Plus_haut Plus_bas Clôture Volume", "cp1252"),
    ("Fecha Hora Apertura Máximo Mínimo Cierre Volumen", "cp1252"),
    ("Data Hora Abertura Máxima Mínima Fechamento Volume", "cp1252"),
    ("Data Czas Otwarcie Najwyższy Najniższy Zamknięcie Wolumen", "cp1250"),
    ("Tarih Saat Açılış Yüksek Düşük Kapanış Hacim", "cp1254"),  # noqa: RUF001
    ("Дата Время Открытие Максимум Минимум Закрытие Объём", "cp1251"),
    ("日期 时间 开盘价 最高价 最低价 收盘价 成交量", "gb18030"),
    ("日付 時刻 始値 高値 安値 終値 出来高", "cp932"),
    ("날짜 시간 시가 고가 저가 종가 거래량", "cp949"),
    ("Päivä Kello Avaus Ylin Alin Päätös Vaihto", "cp1252"),  # words that the reader does not know
]
DATES = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
]
DATES += ["%d %b %Y", "%d-%b-%y", "%b %d, %Y", "%A, %B %d, %Y", "%m/%d/%y", "%d.%m.%y", "%d%b%Y", "unpadded"]
CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.000", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p", "%H%M%S"]
MARKS = [(".", ""), (".", ""), (".", ","), (".", "'"), (".", " "), (",", ""), (",", "."), (",", "\u00a0")]
CURRENCIES = ["{}", "{}", "{}", "${}", "{} €", "£{}", "USD {}", "R$ {}"]
TITLES = [
    ["Price history"],
    ["Exported", "2024-05-06 10:00"],
    [],
    ["Symbol", "ACME"],
    ["# rows: 120, all adjusted"],
]
FOOTERS = [
    [],
    ["Downloaded on 05-06-2024 10:00am CDT"],
    ["Rows", "120"],
    ["Highest: 1,234.5", "Lowest: 99.5"],
]


@dataclass
class Saved:
    """files: by relative name. choices: how they were written, for a failure's message."""

    frame: pd.DataFrame
    files: dict[str, bytes] = field(default_factory=dict)
    zoned: bool = False
    choices: dict[str, object] = field(default_factory=dict)

    def write(self, folder):
        """Writes the files into the new `folder`, and returns the path to read."""
        folder.mkdir()
        for name, data in self.files.items():
            (folder / name).write_bytes(data)
        return folder if len(self.files) > 1 else folder / next(iter(self.files))


class Writer:
    """Makes each choice once, so that the files of a folder agree."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.choices = {}

    def pick(self, name, options):
        if name not in self.choices:
            self.choices[name] = self.rng.choice(list(options))
        return self.choices[name]

    def chance(self, name, share):
        return self.pick(name, [self.rng.random() < share])

    def save(self, seed):
        step = self.pick("step", ["B", "D", "4h", "1h", "5min", "1min"])
        price, decimals = self.pick(
            "price", [(100, 2), (1.1, 5), (1000, 2), (43_000, 1), (0.0004, 8), (9990, 2)]
        )
        start = self.pick("start", ["2021-10-25", "2024-02-26", "1999-12-27", "2023-03-09"])
        frame = random_bars(self.pick("bars", [120, 150]), seed, start, step, price, decimals)
        kind = self.pick("kind", ["text"] * 10 + ["json", "json", "parquet", "feather", "xlsx"])
        saved = Saved(frame, choices=self.choices)
        split = self.chance("monthly", 0.15)
        for month, part in frame.groupby(frame.index.strftime("%b%Y") if split else [""] * len(frame)):
            part = part[::-1] if self.chance("newest first", 0.3) else part
            name, data = getattr(self, kind)(part)
            name, data = self.pack(f"bars{month}.{name}", data)
            saved.files[name] = data
        saved.zoned = self.choices["stamps"] in ("s", "ms", "us", "ns", "offsets", "Z")
        return saved

    def pack(self, name, data):
        packer = self.pick("packed", [None] * 6 + ["gz", "gz", "zip", "zip", "bz2", "xz"])
        if packer != "zip":
            return (
                (f"{name}.{packer}", {"gz": gzip, "bz2": bz2, "xz": lzma}[packer].compress(data))
                if packer
                else (name, data)
            )
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"export/{name}", data)
            archive.writestr(f"__MACOSX/export/._{name}", b"\0\5\x16\7")
        return f"{name}.zip", buffer.getvalue()

    def stamps(self, index, typed):
        """One column, or a date and a time."""
        forms = ["s", "ms", "us", "ns", "offsets", "Z", "iso", "text", "text", "text", "two", "two"]
        form = self.pick("stamps", forms + ["typed"] * 12 * typed)
        if form in ("s", "ms", "us", "ns"):
            return [index.as_unit(form).asi8.tolist()]
        if form == "offsets":
            zones = [
                timezone(timedelta(hours=hours)) for hours in self.pick("zones", [(-5, -4), (1, 2), (5.5, 0)])
            ]
            aware = index.tz_localize("UTC").to_pydatetime()
            layout = self.pick(
                "layout", ["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S %z", "%d %b %Y %H:%M GMT%z"]
            )
            return [[t.astimezone(zones[2 * k // len(aware)]).strftime(layout) for k, t in enumerate(aware)]]
        if form == "typed":
            return [list(index.to_pydatetime())]
        if form in ("iso", "Z"):
            return [list(index.strftime("%Y-%m-%dT%H:%M:%S" + "Z" * (form == "Z")))]
        layout = self.pick("date", DATES)
        dates = (
            [f"{t.month}/{t.day}/{t.year}" for t in index]
            if layout == "unpadded"
            else list(index.strftime(layout))
        )
        if self.choices["step"] in "BD" and self.chance("date only", 0.8):
            return [dates]
        clocks = list(index.strftime(self.pick("clock", CLOCKS)))
        return (
            [dates, clocks] if form == "two" else [[f"{d} {c}" for d, c in zip(dates, clocks, strict=True)]]
        )

    def number(self, value, price):
        mark, group = self.pick("marks", MARKS)
        text = f"{value:,.{self.choices['price'][1] if price else 0}f}"
        if price and self.chance("no trailing zeros", 0.3):
            text = text.rstrip("0").rstrip(".")
        text = text.translate({ord("."): mark, ord(","): group})
        return self.pick("currency", CURRENCIES).format(text) if price else text

    def table(self, frame, typed=False, named=True):
        """The header, and the rows of cells."""
        words, _ = self.pick("language", LANGUAGES)
        names = self.pick("case", [str, str, str.upper, str.lower])(words).split()
        known = named and self.choices["language"] is not LANGUAGES[-1]
        stamps = self.stamps(frame.index, typed)
        columns = list(zip(names, stamps, strict=False))
        as_text = self.choices["kind"] == "text" or self.chance("numbers as text", 0.2)
        orders = [(0, 1, 2, 3, 4)] * 3 + [(2, 1, 0, 3, 4), (0, 3, 1, 2, 4), (3, 1, 2, 0, 4)]
        for k in self.pick("order", orders + [(3, 4, 0, 1, 2), (4, 3, 2, 1, 0)] * known):
            values = frame[COLUMNS[k]].tolist()
            columns.append((names[k + 2], [self.number(v, k < 4) for v in values] if as_text else values))
        if known and self.chance("more columns", 0.3):
            columns.insert(0, ("n", list(range(len(frame)))))
            columns += [("Ticker", ["ACME"] * len(frame)), ("Prev Close", frame["open"].tolist())]
        if known and self.chance("reversed columns", 0.1):
            columns.reverse()
        return [name for name, _ in columns], [
            list(row) for row in zip(*(cells for _, cells in columns), strict=True)
        ]

    def sheet(self, frame, typed):
        named = not self.chance("no header", 0.2)
        header, rows = self.table(frame, typed, named)
        if self.chance("empty rows", 0.2):
            rows[len(rows) // 2 : len(rows) // 2] = [[], [""] * len(header)]
        above = [["Prices"] + [""] * (len(header) - 1)] * self.chance("group row", 0.1)
        below = [["", *["unit"] * (len(header) - 1)]] * self.chance("units row", 0.1)
        titles = TITLES[: self.pick("titles", [0, 0, 0, 1, 3, 5])]
        footers = FOOTERS[: self.pick("footers", [0, 0, 0, 2, 4])]
        return titles + ([*above, header, *below] if named else []) + rows + footers

    def text(self, frame):
        rows = self.sheet(frame, typed=False)
        buffer = io.StringIO()
        end = self.pick("line end", ["\n", "\n", "\r\n", "\r"])
        quoting = self.pick("quoting", [csv.QUOTE_MINIMAL] * 4 + [csv.QUOTE_ALL])
        separator = self.pick("separator", ",,,;;\t\t|~ ")
        csv.writer(buffer, delimiter=separator, lineterminator=end, quoting=quoting).writerows(rows)
        text = buffer.getvalue().removesuffix(end if self.chance("no last line end", 0.2) else "")
        encoding = self.pick(
            "encoding", ["utf-8"] * 4 + ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "legacy"]
        )
        try:
            return "csv", text.encode(self.choices["language"][1] if encoding == "legacy" else encoding)
        except UnicodeEncodeError:
            return "csv", text.encode()

    def json(self, frame):
        shape = self.pick("shape", ["records", "lines", "rows", "split", "columns", "wrapped", "by index"])
        header, rows = self.table(frame, named=shape != "rows")
        records = [dict(zip(header, row, strict=True)) for row in rows]
        if shape == "lines":
            return "jsonl", "\n".join(map(json.dumps, records)).encode()
        document = {
            "records": records,
            "rows": rows,
            "split": {"columns": header, "data": rows},
            "columns": {"s": "ok"} | {name: [record[name] for record in records] for name in header},
            "wrapped": {"status": "OK", "result": {"count": len(rows), "candles": records}},
            "by index": {name: {str(k): record[name] for k, record in enumerate(records)} for name in header},
        }[shape]
        return "json", json.dumps(document, indent=self.pick("indent", [None, 1])).encode()

    def xlsx(self, frame):
        book, buffer = openpyxl.Workbook(), io.BytesIO()
        book.active.append(["Notes on this export"])
        sheet = book.create_sheet("Bars")
        for row in self.sheet(frame, typed=True):
            sheet.append([str(cell) if isinstance(cell, int) and cell > 1e15 else cell for cell in row])
        book.save(buffer)
        return "xlsx", buffer.getvalue()

    def parquet(self, frame):
        header, rows = self.table(frame, typed=True)
        table = pd.DataFrame(rows, columns=header)
        return "parquet", (
            table.set_index(header[0]) if self.chance("indexed", 0.3) and header[0] != "n" else table
        ).to_parquet()

    def feather(self, frame):
        header, rows = self.table(frame, typed=True)
        buffer = io.BytesIO()
        pd.DataFrame(rows, columns=header).to_feather(buffer)
        return "feather", buffer.getvalue()


def save_randomly(seed):
    return Writer(seed).save(seed)
