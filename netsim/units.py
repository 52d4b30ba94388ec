"""Durations, rates, shares and names as people write them. Time is integer nanoseconds throughout."""

import re
from decimal import Decimal

SECOND = 10**9
MILLISECOND = 10**6
#: Later than any event, yet safe to add to in 64 bits.
NEVER = 2**61
#: A year: the longest duration that a scenario may give.
LONGEST = 365 * 24 * 3600 * SECOND
#: A decimal number, as a pattern that a long run of digits cannot slow.
NUMBER = r"[-+]?(?:\d{1,99}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?"

_DURATIONS = {"h": 3600 * SECOND, "min": 60 * SECOND, "s": SECOND, "ms": MILLISECOND, "us": 1000, "ns": 1}
_SPELLINGS = {"sec": "s", "second": "s", "seconds": "s", "msec": "ms", "\u00b5s": "us", "\u03bcs": "us"}
_PREFIXES = {"t": 10**12, "g": 10**9, "m": 10**6, "k": 10**3, "": 1}
_QUANTITY = re.compile(rf"({NUMBER})\s*([^\d\s,.]*)")


def _split(value: object, example: str) -> tuple[Decimal, str]:
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"cannot read {value!r}. Write it like {example}")
    if Decimal(match[1]) < 0:
        raise ValueError(f"{value!r} is negative")
    return Decimal(match[1]), match[2]


def parse_duration(value: object) -> int:
    """Nanoseconds, from text such as "20ms". Only zero needs no unit."""
    number, unit = _split(value, '"20ms"')
    if not unit and number:
        raise ValueError(f'{value!r} has no unit. Write "{number}ms" or "{number}s"')
    unit = _SPELLINGS.get(unit.lower(), unit.lower()) or "s"
    if unit not in _DURATIONS:
        raise ValueError(f"{value!r} has an unknown unit. Use one of {', '.join(_DURATIONS)}")
    if number * _DURATIONS[unit] > LONGEST:
        raise ValueError(f"{value!r} is past the limit of a year")
    return round(number * _DURATIONS[unit])


def format_duration(nanoseconds: int) -> str:
    """Exact, so that it parses back to the same value."""
    unit = next((unit for unit in ("s", "ms", "us") if nanoseconds >= _DURATIONS[unit]), "ns")
    return f"{Decimal(nanoseconds) / _DURATIONS[unit]:f}{unit}" if nanoseconds else "0s"


def parse_rate(value: object) -> float:
    """Bits a second, from text such as "10Mbit", "10 Mbps" or "1.25MB/s"."""
    number, unit = _split(value, '"10Mbit"')
    match = re.fullmatch(r"((?i:[tgmk]?))((?i:bits?)|b|B)(?i:/s|ps)?", unit)
    if not match:
        raise ValueError(f'{value!r} needs a unit such as "{number}Mbit" or "{number}kB/s"')
    rate = float(number * _PREFIXES[match[1].lower()] * (8 if match[2] == "B" else 1))
    if not 1 <= rate <= 1e18:
        raise ValueError(f"{value!r} is not a usable rate. To cut a link, use a `down` event")
    return rate


def format_rate(rate: float) -> str:
    prefix = next(prefix for prefix, scale in _PREFIXES.items() if rate >= scale)
    return f"{(Decimal(repr(rate)) / _PREFIXES[prefix]).normalize():f}{prefix.upper().replace('K', 'k')}bit"


def parse_share(value: object) -> float:
    """A probability, from 0.05 or "5%"."""
    number, unit = _split(value, '"5%" or 0.05')
    share = float(number / 100 if unit == "%" else number)
    if unit not in ("", "%") or share > 1:
        raise ValueError(f'{value!r} is not between 0 and 100%. Write it like "5%" or 0.05')
    return share


def plain_name(name: str) -> str:
    """So that "Ring" and "by_label" are understood."""
    return name.strip().lower().replace("_", "-")
