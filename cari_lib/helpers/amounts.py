"""Numbers as people write them: 1.234,5, $572, (120), 28.6% and 120 mmHg."""

import re
from typing import NamedTuple

EXACT_DIGITS = 15  # a float holds every whole number of this length
OTHER_MARK = {".": ",", ",": "."}
_SIGN, _SPACES = "[-+−–]?", " \u00a0\u202f\u2009'’"


def _numeral(mark: str) -> re.Pattern[str]:
    gap = f"[{OTHER_MARK[mark]}{_SPACES}]"
    groups = f"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+"
    groups += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (mark == ".")  # in India
    digits = f"(?:(?:[0-9]+|{groups})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?"
    return re.compile(f"{_SIGN}(?:{digits}|inf(?:inity)?|∞)", re.IGNORECASE | re.ASCII)


NUMERALS = {mark: _numeral(mark) for mark in ".,"}  # by their decimal mark
_TO_PLAIN = {
    mark: str.maketrans(
        {mark: ".", "−": "-", "–": "-", "∞": "inf"} | dict.fromkeys(OTHER_MARK[mark] + _SPACES)
    )
    for mark in ".,"
}
# In numerals that stand a line each: one whose digits a number would not keep.
CODE = re.compile(f"\n(?:0[0-9]|{_SIGN}[0-9]{{{EXACT_DIGITS + 1},}}\n)")

CURRENCY = re.compile(
    r"[A-Z]{0,2}\$|[£¥￥€\u20a0-\u20bf฿]|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN"
    r"|CZK|HUF|BRL|MXN|ZAR|KRW|SGD|HKD|Rs\.?|kr\.?|zł|Kč"
)
# Any word after a space is a unit. These also count without one, where 12A or 4WD is a code.
MEASURE = re.compile(
    r"(?:[kmµμnc]?[gm]|[mµμdc]?[lL]|[mµμn]?s|h|k|[kK][gG]|lbs?|oz|ft|in|mi|mph|min|sec|hrs?|yrs?|bpm"
    r"|mm[hH]g|k?cal|[kM]?Wh?|[kMG]?Hz|[hkM]?Pa|[kKMGT]B|m?mol|°[CF]?|℃|%|‰|day|week|month|year"
    r"|hour|minute|second)[²³]?(?:/\w+)?"
)
_AMOUNT = re.compile(
    rf"(?P<sign>{_SIGN})\s*(?P<currency>{CURRENCY.pattern})?\s*(?P<open>\()?"
    rf"(?P<numeral>{_SIGN}[.,]?[0-9](?:[0-9.,{_SPACES}]*[0-9])?(?:[eE][-+]?[0-9]+)?)(?:[.,][-–])?"
    r"(?P<minus>-)?(?(open)\))(?P<space>\s*)"
    rf"(?P<unit>{CURRENCY.pattern}|[%‰℃]|[°/]?[^\W\d_][\w/.]*|°)?(?:\s(?P<after>{CURRENCY.pattern}))?"
)
_NIL = re.compile(rf"({CURRENCY.pattern})\s*[-–]|[-–]\s*({CURRENCY.pattern})")  # accountants' zero
_SHARES = {"%": -2, "‰": -3}
_MULTIPLES = {"k": 3, "m": 6, "mn": 6, "mio": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}


class Amount(NamedTuple):
    """A numeral, whose decimal mark is still open, times `sign` and ten to the `power`."""

    numeral: str
    unit: str = ""
    sign: int = 1
    power: int = 0

    def value(self, mark: str) -> float:
        plain = self.numeral.translate(_TO_PLAIN[mark])
        if self.power and "e" not in plain.lower():  # 28.6 / 100 is not the float nearest 0.286
            return self.sign * float(f"{plain}e{self.power}")
        return self.sign * float(plain) * 10**self.power


def read_amount(cell: str) -> Amount | None:
    if _is_numeral(cell):
        return Amount(cell)
    if nil := _NIL.fullmatch(cell):
        return Amount("0", nil[1] or nil[2])
    bracketed = cell.startswith("(") and cell.endswith(")")
    found = _AMOUNT.fullmatch(cell[1:-1].strip() if bracketed else cell)
    if not found or not _is_numeral(found["numeral"]) or re.fullmatch("[0-9]-", cell):  # a grade
        return None
    currency, unit = found["currency"] or found["after"] or "", found["unit"] or ""
    power = _SHARES.get(unit, 0)
    if unit == "k" or (currency and unit.lower().rstrip(".") in _MULTIPLES):
        power, unit = _MULTIPLES[unit.lower().rstrip(".")], ""
    elif unit and not CURRENCY.fullmatch(unit):
        if not (found["space"] or currency or MEASURE.fullmatch(unit)) or unit in ("AM", "PM"):
            return None
        unit = re.sub(r"(?<=[a-z]{2})s?\.?$", "", unit)  # 1 year, 2 years
    minuses = [bracketed, found["open"], found["minus"], found["sign"].strip("+")]
    negative = sum(map(bool, minuses))
    if negative and negative + (found["numeral"][0] in "-−–") > 1:
        return None
    return Amount(found["numeral"], currency + unit, -1 if negative else 1, power)


def _is_numeral(cell: str) -> bool:
    return bool(NUMERALS["."].fullmatch(cell) or NUMERALS[","].fullmatch(cell))
