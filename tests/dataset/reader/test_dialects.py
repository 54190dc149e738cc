"""Column names and orders as various sources have them. None of these is known to the reader by name."""

import pytest

from tests.dataset.reader.samples import COLUMNS, assert_same, random_bars, read

# The header, and a row: o, h, l, c and v are the bar; t is its time, s and ms its epoch; x is some other price.
DIALECTS = [
    ("<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>", "LOW,60,{t:%Y%m%d,%H%M%S},{o},{h},{l},{c},{v},0"),
    ("<TICKER>,<DTYYYYMMDD>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>", "A,{t:%Y%m%d,%H%M%S},{o},{h},{l},{c},{v}"),
    ("<DATE>;<TIME>;<OPEN>;<HIGH>;<LOW>;<CLOSE>;<VOL>", "{t:%y%m%d;%H%M};{o};{h};{l};{c};{v}"),
    (None, "LOW.US,D,{t:%Y%m%d,%H%M%S},{o},{h},{l},{c},{v},0"),
    (None, "{t:%m/%d/%Y,%H:%M},{o},{h},{l},{c},{v}"),
    (None, "{s},{l},{h},{o},{c},{v}"),
    (None, "{n},{t},{o},{h},{l},{c},{v}"),
    ("Date, Time, Open, High, Low, Last, Volume, NumberOfTrades, BidVolume", "{t:%Y/%m/%d, %H:%M:%S}, {o}, {h}, {l}, {c}, {v}, 3, 4"),
    ("MTS,OPEN,CLOSE,HIGH,LOW,VOLUME", "{ms},{o},{c},{h},{l},{v}"),
    ("id,open,close,low,high,vol,count", "{s},{o},{c},{l},{h},{v},{n}"),
    ("startTime,openPrice,highPrice,lowPrice,closePrice,volume,turnover", "{ms},{o},{h},{l},{c},{v},{x}"),
    ("t,T,s,o,c,h,l,v,n", "{ms},{end},BTC,{o},{c},{h},{l},{v},{n}"),
    ("v,vw,o,c,h,l,t,n", "{v},{x},{o},{c},{h},{l},{ms},{n}"),
    ("open,close,high,low,value,volume,begin,end", "{o},{c},{h},{l},{x},{v},{t},{t:%Y-%m-%d %H:59:59}"),
    ("end,begin,open,close,high,low,volume", "{t:%Y-%m-%d %H:59:59},{t},{o},{c},{h},{l},{v}"),
    ("timeClose;timeHigh;timeOpen;name;open;high;low;close;volume;marketCap", "{end};{end};{ms};2781;{o};{h};{l};{c};{v};1e12"),
    ("Timestamp,Open,High,Low,Close,Volume_(Currency),Volume_(BTC),Weighted_Price", "{s}.0,{o},{h},{l},{c},{x},{v},{x}"),
    ("time,high,low,open,volumefrom,volumeto,close", "{s},{h},{l},{o},{v},{x},{c}"),
    ("ts_code,trade_time,open,high,low,close,pre_close,pct_chg,vol,amount", "000001.SZ,{t},{o},{h},{l},{c},{x},1,{v},{x}"),
    ("Date,series,OPEN,HIGH,LOW,PREV. CLOSE,ltp,close,vwap,52W H,VOLUME,VALUE", "{t},EQ,{o},{h},{l},{x},{x},{c},{x},{x},{v},{x}"),
    ("Date,Open Price,High Price,Low Price,Close Price,WAP,No.of Shares,Spread High-Low", "{t},{o},{h},{l},{c},{x},{v},1"),
    ("market,candle_date_time_utc,opening_price,high_price,low_price,trade_price,candle_acc_trade_volume", "K,{t},{o},{h},{l},{c},{v}"),
    ("time_period_start,time_period_end,price_open,price_high,price_low,price_close,volume_traded", "{ms},{end},{o},{h},{l},{c},{v}"),
    ("Date,Dernier,Ouv.,Plus Haut,Plus Bas,Vol.,Variation %", "{t},{c},{o},{h},{l},{v},1%"),
    ("Дата,Цена,Откр.,Макс.,Мин.,Объём,Изм. %", "{t},{c},{o},{h},{l},{v},1%"),
    ("日期,收市,開市,高,低,成交量,升跌(%)", "{t},{c},{o},{h},{l},{v},1%"),
    ("Ngày,Lần cuối,Mở,Cao,Thấp,KL,% Thay đổi", "{t},{c},{o},{h},{l},{v},1%"),
    ("Date,Open,High,Low,Close Close price adjusted for splits.,Volume", "{t},{o},{h},{l},{c},{v}"),
    ("date,open,high,low,close,volume,SMA20,SMA50,EMA12,EMA26,RSI14,ATR14,ADX14", "{t},{o},{h},{l},{c},{v}" + ",{x}" * 7),
    ("date,time_idx,market,open,high,low,close,vol_20,volume", "{t},{n},{side},{o},{h},{l},{c},{x},{v}"),
    ("ts_event,instrument_id,open,high,low,close,volume", "{ms}000000,{odd},{o},{h},{l},{c},{v}"),
]  # fmt: skip
FRAME = random_bars(60, start="2023-03-13")


@pytest.mark.parametrize(("header", "row"), DIALECTS, ids=range(len(DIALECTS)))
def test_dialect(save, header, row):
    lines = [header] if header else []
    for n, (t, bar) in enumerate(FRAME.iterrows()):
        s = int(t.timestamp())
        others = {
            "n": n,
            "x": round(bar.close * 0.97, 2),
            "side": ["pre", "post"][n % 2],
            "odd": 8447 + n % 3,
        }
        times = {"t": t, "s": s, "ms": 1000 * s, "end": 1000 * s + 3_599_999}
        lines.append(row.format(**{name[0]: bar[name] for name in COLUMNS}, **others, **times))
    reading = read(save(lines))
    assert_same(reading.bars, FRAME)
    assert len(reading.symbols) <= 1


def test_a_large_volume_is_no_epoch(save):
    bars = read(
        save(["2024-01-15,10.5,11.25,10.25,11,106721200", "2024-01-16,11,11.75,10.75,11.5,180151380"])
    ).bars
    assert (bars.timestamps()[0], bars.volume[0]) == ("2024-01-15T00:00:00", 106_721_200)


def test_a_counter_is_no_time_of_day(save):
    assert (
        read(save(["date,time_idx,close", "2024-01-15,1,10.5", "2024-01-16,2,11.5"])).columns["time"]
        == "date"
    )
