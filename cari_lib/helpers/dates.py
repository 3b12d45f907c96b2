"""Dates and times as people write them, with every reading that a cell allows.

pandas and dateutil choose one reading without a word, and pandas 2 stops at the year 2262.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

ORDERS = ("dmy", "mdy", "ymd")
# POSIX and spreadsheets put these two-digit years in different centuries, and agree on the rest.
DISPUTED_YEARS, LATEST_YEAR = range(30, 69), 2029

# In English, German, French, Spanish, Italian, Portuguese and Dutch.
_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:letters]: str(month)
    for month, names in enumerate(_NAMES, start=1)
    for name in names.split()
    for letters in (3, 4, None)
}
_CLOCK = (
    r"(?P<hour>\d{1,4})(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?|(?=\s?[ap]))"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"\s?(?P<zone>z|[a-z]{2,4}t|utc)?\s?(?P<offset>[-+]\d\d?(?::?\d\d)?)?"
_DAY, _NAME, _YEAR = (
    r"(?P<d>\d\d?)(?:st|nd|rd|th|er)?",
    r"(?P<m>[^\W\d]{3,10})",
    r"(?P<y>\d{4}|\d\d)",
)
_GAP = r"(?:[-/., ]{1,2}| de | of )"
_DATES = [
    re.compile(
        rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{day}(?:(?:t|,? +| at ){_CLOCK}{_ZONE})?",
        re.IGNORECASE,
    )
    for day in (
        r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
        # 3.11.12 is a version.
        rf"(?!(?:\d\.\d+|\d+\.\d)\.\d\d$)(?P<a>\d\d?)(?P<gap>[-/]|\. ?)(?P<b>\d\d?)(?P=gap){_YEAR}",
        rf"{_DAY}{_GAP}?{_NAME}{_GAP}?{_YEAR}",
        rf"{_NAME}{_GAP}{_DAY}{_GAP}{_YEAR}",
        rf"(?P<y>\d{{4}})[- ]{_NAME}[- ]{_DAY}",
        rf"{_NAME}(?:-|{_GAP}(?=\d{{4}})){_YEAR}",
        r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)",
        r"(?P<m>\d\d)/(?P<y>(?:19|20)\d\d)",
    )
]
_DURATION = re.compile(rf"(?:(?P<days>\d{{1,5}}) days?,? )?{_CLOCK}", re.IGNORECASE)


class Date(NamedTuple):
    """`readings` are by the order of day and month, or under "" if the cell leaves no choice.

    `unit` is "UTC" if an offset has been applied, or else the name of the time zone, if any.
    """

    readings: dict[str, datetime]
    unit: str
    short_year: bool


def read_date(cell: str, latest_year: int = LATEST_YEAR) -> Date | None:
    if len(cell) > 60 or not (
        found := next(filter(None, (d.fullmatch(cell) for d in _DATES)), None)
    ):
        return None
    parts = found.groupdict()
    clock, zone, last = _clock(found), (parts["zone"] or "").upper(), parts["y"]
    if clock is None or clock > timedelta(days=1):
        return None
    if offset := parts["offset"]:
        digits = offset[1:].replace(":", "")
        hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
        clock -= int(f"{offset[0]}1") * timedelta(hours=hours, minutes=minutes)
    if "a" in parts:
        a, b = parts["a"], parts["b"]
        fields = {"dmy": (last, b, a), "mdy": (last, a, b)}
        fields |= {"ymd": (a, b, last)} if len(a) == len(last) else {}
    else:
        fields = {"": (last, _MONTHS.get(parts["m"].lower(), parts["m"]), parts.get("d", "1"))}
    readings = {}
    for order, (year, month, day) in fields.items():
        full = int(year) if len(year) == 4 else latest_year - (latest_year - int(year)) % 100
        with suppress(ValueError, OverflowError):  # no such day
            readings[order] = datetime(full, int(month), int(day)) + clock
    unit = "UTC" if offset or zone in ("Z", "GMT") else zone
    return Date(readings, unit, len(last) == 2) if readings else None


def read_duration(cell: str) -> timedelta | None:
    """Such as 8:30 or 2 days 01:00:00. A time of day is the time since midnight."""
    if (found := _DURATION.fullmatch(cell)) and (clock := _clock(found)) is not None:
        return timedelta(days=int(found["days"] or 0)) + clock
    return None


def _clock(found: re.Match[str]) -> timedelta | None:
    hour, second = int(found["hour"] or 0), float((found["second"] or "0").replace(",", "."))
    if found["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    return timedelta(hours=hour, minutes=int(found["minute"] or 0), seconds=second)
