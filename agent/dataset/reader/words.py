"""What a column's name says about it, in any letter case and in many languages."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

# For each role, its words from the surest to the least sure.
_ROLE_WORDS = {
    "time": (
        "date time timestamp datetime stamp ts dt unix epoch yyyymmdd hhmmss gmt utc datum zeit uhrzeit "
        "zeitstempel fecha hora tiempo heure horodatage temps ora orario tijd czas godzina tarih saat dato "
        "tid tanggal waktu ngày дата время 日期 时间 時間 日付 日時 時刻 年月日 날짜 일자 시간 일시 "
        "تاريخ ημερομηνία trddt",
        "data day period dia jour tag t d",
    ),
    "open": (
        "open opening eröffnung eröffnungs eroeffnung erster ouverture ouv apertura abertura otwarcie açiliş "
        "öppning öppnings pembukaan открытие открытия откр 开盘 開盤 始値 시가 افتتاح opnprc",
        "first o",
    ),
    "high": (
        "high highest hoch höchst hoechst tageshoch haut máximo máxima massimo hoog hoogste najwyższy yüksek "
        "högsta tertinggi максимум макс максимальная 最高 高値 고가 高 أعلى hiprc askhi",
        "max maximum hi h",
    ),
    "low": (
        "low lowest tief tiefst tagestief bas mínimo mínima laag laagste najniższy düşük lägsta terendah "
        "минимум мин минимальная 最低 安値 저가 低 أدنى loprc bidlo",
        "min minimum lo l",
    ),
    "close": (
        "close closing schluss schluß clôture fermeture cierre fechamento chiusura slot zamknięcie kapaniş "
        "stängning stängnings penutupan закрытие закрытия закр 收盘 收盤 終値 종가 إغلاق clsprc",
        "last ltp zuletzt letzter dernier último ultimo laatste ostatnio şimdi senaste terakhir c",
        "settle settlement nav",
    ),
    "volume": (
        "volume vol volumen volumi wolumen hacim hac volym объем объём 成交量 成交股數 交易量 出来高 거래량",
        "tickvol dnshrtrd qty quantity stück stücke shares v",
    ),
    "symbol": (
        "symbol ticker tic sym symbole símbolo simbolo pair тикер 代码 代碼 銘柄 종목 stkcd contract",
        "instrument code ric secid root underlying security asset stock coin product isin permno market name",
    ),
}
# Whole names, without case or punctuation, of the columns that say more about a bar. The surest come first.
_STATEMENTS = {
    "dividend": "dividend dividends div divcash dividendamount cashdividend exdividend divamt "
    "dividendpershare dividende dividendo",
    "capital_gain": "capitalgain capitalgains",
    "split": "split splits stocksplit stocksplits splitcoefficient splitfactor splitratio",
    "factor": "adjfactor adjustmentfactor adjustfactor adjustingfactor cumadjfactor cumulativefactor "
    "cumulativeadjustmentfactor priceadjustmentfactor priceadjfactor pricefactor backadjustfactor "
    "foreadjustfactor hfqfactor qfqfactor cfacpr dlycumfacpr ajexdi 复权因子 調整係数",
    "scale": "factor",  # Qlib's, which has multiplied the prices already
    "return": "totalreturn totalreturns totalret totret totalreturnindex totreturnindexgrossdvds ret dlyret "
    "mthret dretwd return returns dailyreturn adjreturn logreturn logret returnpct pctchg pctchange 涨跌幅",
    "previous_close": "preclose prevclose previousclose priorclose adjprevclose precloseprice prevcloseprice "
    "previouscloseprice prevclosingprice 前收盘价 前收盘 昨收价 昨收盘 昨收",
    "traded_close": "tradedclose tradedprice unadjustedclose unadjclose closeunadj closeunadjusted rawclose "
    "closeraw unadjustedprice unadjprice rawprice actualclose contractclose contractprice unadjusted",
    "adjusted_close": "backadjusted backadjustedclose backadjustedprice backadjclose closebackadjusted",
    "contract": "contract contractcode contractsymbol contractid contractmonth deliverymonth pricecontract "
    "activecontract frontcontract mappingtscode expiry expiration expirydate expirationdate 合约 合约代码",
    "delisting": "delistingreturn dlret delret",
    "tradable": "tradable tradeable istradable istradeable inuniverse ismember inindex indexmember "
    "isconstituent",
    "identifier": "permno lpermno permaticker figi compositefigi conid securityid assetid sid gvkey permid",
    "registration": "isin cusip sedol",  # these mostly last, but a split or a new name may change them
    "signed_close": "prc dlyprc",  # CRSP's, where a minus sign marks the middle of the quotes
    "fixed_point": "tsevent tsrecv",  # Databento's, beside which whole prices are in units of 1e-9
    "has_open": "hasopen",  # this and the next two are written by `load`
    "fx": "fxrate",
    "adjustments_known": "adjustmentsknown",
}
_PRICE_WORDS = "price px prc value rate kurs preis cours prix precio preço prezzo koers fiyat цена 价 價 价格"
_FILLERS = "de du di del da of the plus en daily traded trade day s"
_TAG_WORDS = {
    "adj": "adj adjusted ajustado ajusté bereinigt bereinigter aggiustata 调整后 調整後 수정",
    "bid": "bid geld",
    "ask": "ask offer brief",
    "mid": "mid midpoint",
}
_OTHER_WORDS = "prev previous pre tick real base quote taker buy sell from to start end local int interest id"


class Meaning(NamedTuple):
    """role: empty if the name says nothing. doubt: 0 for the surest words. tags: the name's other words."""

    role: str
    doubt: int
    tags: tuple[str, ...]


def plain_name(text: str) -> str:
    """One spelling for a symbol or a group, however its accents are stored and its letters are set.

    Exports write `="0700"` to keep a spreadsheet from making 700 of it.
    """
    return re.sub(r'^=(?:"(.*?)"?|(\d+))$', r"\1\2", unicodedata.normalize("NFKC", text).strip())


def fold(text: str) -> str:
    """Lower case, without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("\u0131", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


_ROLES = {
    word: (role, doubt)
    for role, ranks in _ROLE_WORDS.items()
    for doubt, text in enumerate(ranks)
    for word in fold(text).split()
}
_RANKS = {word: rank for rank, word in enumerate(_ROLES)}
_TAGS = {word: tag for tag, text in _TAG_WORDS.items() for word in fold(text).split()}
_PRICE = frozenset(fold(_PRICE_WORDS).split())
_NOISE = _PRICE | frozenset(_FILLERS.split())
_KNOWN = {*_ROLES, *_TAGS, *_NOISE, *_OTHER_WORDS.split()}
_STATED = {
    name: (role, rank) for role, text in _STATEMENTS.items() for rank, name in enumerate(fold(text).split())
}
SIDES = {"bid", "ask", "mid"}


@lru_cache(maxsize=8192)
def meaning(name: str) -> Meaning:
    """`Adj Close` is ("close", 0, ("adj",)); `close_time` is ("time", 0, ("close",))."""
    words = [_TAGS.get(word, word) for word in words_of(name)]
    telling = [word for word in words if word not in _NOISE] or words
    alone = len([word for word in telling if word not in SIDES]) == 1
    hits = [_ROLES[word] for word in telling if word in _ROLES and (alone or not _is_letter(word))]
    if hits:
        role, doubt = min(hits, key=lambda hit: (hit != ("time", 0), hit[1]))
        return Meaning(role, doubt, tuple(w for w in telling if _is_tag(w, role, alone)))
    tags = tuple(word for word in words if word not in _NOISE)
    if _PRICE.intersection(words) or (len(tags) == 1 and tags[0] in _TAG_WORDS):
        return Meaning("close", 3, tags)
    return Meaning("", 0, tags)


def word_rank(name: str) -> int:
    """The place in the table of a name's surest word, so that the order of columns settles nothing."""
    return min((_RANKS[word] for word in words_of(name) if word in _RANKS), default=len(_RANKS))


@lru_cache(maxsize=8192)
def statement(name: str, symbol: str = "") -> tuple[str, int]:
    """The role in `_STATEMENTS` of a column's whole name, less `symbol`, and its rank; or an empty role."""
    words, own = words_of(name.replace("%", " pct")), words_of(symbol)
    if not set(own) <= set(words):
        return "", 0
    return _STATED.get("".join(word for word in words if word not in own), ("", 0))


@lru_cache(maxsize=8192)
def words_of(name: str) -> tuple[str, ...]:
    """A name's words: `1. BidOpen`, `<BIDOPEN>` and `bid_open` all give bid, open."""
    name = re.sub(r"^\s*\d+[a-z]?\.\s", "", name[:200])
    words = []
    for token in re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name)):
        humps = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", token).split()
        words += _split(fold(token)) or [word for hump in map(fold, humps) for word in _split(hump) or [hump]]
    return tuple(words)


def _split(token: str, most: int = 3) -> list[str]:
    """`token` as a run of known words, or nothing."""
    if token in _KNOWN:
        return [token]
    for cut in range(min(len(token) - 1, 16), 0, -1) if most > 1 else ():
        if token[:cut] in _KNOWN and (rest := _split(token[cut:], most - 1)):
            words = [token[:cut], *rest]
            if not any(map(_is_letter, words)):
                return words
    return []


def _is_letter(word: str) -> bool:
    return len(word) == 1 and word.isascii()


def _is_tag(word: str, role: str, alone: bool) -> bool:
    return _ROLES.get(word, ("", 0))[0] != role or (_is_letter(word) and not alone)


def header_score(cells: list[str]) -> int:
    """How many different roles a row names."""
    return len({meaning(cell).role for cell in cells if cell and len(cell) < 100} - {""})
