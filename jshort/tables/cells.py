"""What the text in one cell means."""

import datetime
import math
import re

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", ".", "?", "-"}
"""Among numbers and dates. Among categories these are names, and only "" is missing."""

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
COMMA_NUMBER = re.compile(r"[+−-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?")
DRESSED_NUMBER = re.compile(
    r"(\W{0,3}|[A-Z]{3} |R\$ ?)\d[\d\s.,'’/:_]*([eE][+-]?\d+)?"
    r"(?!st|nd|rd|th)\W{0,3}(?i:[a-zµ²³/]{1,10})?"
)
"""Digits with separators, a currency, a unit or brackets; but not 18-24 or 2nd."""
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DRESSED_DATE = re.compile(
    rf"\d{{1,4}}([/.-])\d\d?\1\d{{1,4}}\b|(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d\d",
    re.IGNORECASE,
)
"""The start of a date in a form that depends on the country."""


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def number(text: str) -> float:
    """NaN unless the text is a plain, finite number."""
    text = text.replace("−", "-").replace("．", ".")
    return float(text) if NUMBER.fullmatch(text) and math.isfinite(float(text)) else math.nan


def days(text: str) -> float:
    """Days since 1970 for an ISO date or time, which is in UTC unless it says otherwise; or NaN."""
    try:
        moment = datetime.datetime.fromisoformat(text if text[4:5] == "-" else "")
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / 86_400


def label(text: str) -> str:
    """One spelling for what programs write in several: 1 and 1.0, TRUE and True, spaces."""
    text = " ".join(text.split())
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return text.removesuffix(".0") if re.fullmatch(r"-?\d+\.0", text) else text


def with_decimal_point(text: str) -> str:
    """1.234,5 as 1234.5. Other text is left as it is."""
    return text.replace(".", "").replace(",", ".") if COMMA_NUMBER.fullmatch(text) else text
