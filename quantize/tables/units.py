"""The currencies and units that are recognised beside a number, or in a row under the header."""

import re
import unicodedata
from functools import lru_cache

_CURRENCY_SIGN = r"(?:[A-Z]{1,3}\ ?)?[$£¥] | [¢฿₠-₿]"
_CURRENCY_CODE = r"""
    USD|EUR|GBP|CHF|CNY|RMB|JPY|CAD|AUD|NZD|HKD|SGD|INR|KRW|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF
    |RON|RUB|UAH|TRY|TL|AED|SAR|IDR|MYR|PHP|THB|VND|NGN
"""
_CURRENCY_ABBREVIATION = r"(?:Rs|Rp|RM|Fr|[Kk]r|zł|Kč|Ft|lei)\.?"
_CURRENCY = f"{_CURRENCY_SIGN} | {_CURRENCY_CODE} | {_CURRENCY_ABBREVIATION}"
_MULTIPLIER = "k|K|M|B|mn|bn|thousand|million|billion|万"

# Units that mean the same in upper and lower case.
_SPELLED_UNIT = r"""
    (?:milli|centi|kilo)?(?:met(?:er|re)|gram|lit(?:er|re)|second)s? | inch(?:es)? | feet
    | (?:sec|min|minute|hr|hour|day|week|month|yr|year|lb|pound|mile|ton|deg|degree|dollar|euro)s?
    | in | ft | oz | ha | mph | rpm | bpm | pp[mb] | psi | mmhg | px | pcs | percent | deg\ ?[cf]
    | usd | eur | gbp | chf | cny | jpy | units? | count
    | [厘毫千]?[米克] | 公斤 | 万?元 | [岁秒]
"""
# A cell in a row of units. Its position under the header allows a looser test than beside a number.
UNIT_HEADER_CELL = re.compile(
    rf"""[(\[].*[)\]] | \S{{0,4}}[%‰°℃$€£¥²³µμΩ^]\S{{0,4}} | \w{{1,5}}(?:/\w{{1,5}})+
    | [kcdmnu]?(?:m[23]?|g|s|l|mol) | [kmgh]?(?:hz|pa|wh?|j|v|cal|bar) | ma | [kmgt]b | db | [khn]
    | {_SPELLED_UNIT}""",
    re.IGNORECASE | re.VERBOSE,
)

# The remaining patterns are matched after NFKC normalisation, which turns m² into m2 and ℃ into °C.
_UNIT = rf"""
    [%‰] | °\ ?[CF]? | [kcdmnuμ]?(?:m[23]?|g|s|l|L|mol) | [kmMGh]?(?:Hz|Pa|Wh?|J|V|Ω|cal|bar)
    | [mμ]?Ah? | [KNCFht] | mi | cc | hp | 円 | {_CURRENCY}
    | (?i: kgs? | [kc]m | ml | kwh? | [kmg]?hz | kcal | [kmgt]i?b | [kmg]bps | db | kph | sq\ ?ft
         | {_SPELLED_UNIT})
"""
# A code needs a space after it, since CAD101 is a label.
_PREFIX = re.compile(
    rf"(?:{_CURRENCY_SIGN} | {_CURRENCY_ABBREVIATION} | %)\ * | (?:{_CURRENCY_CODE})\ +", re.VERBOSE
)
_SUFFIX = re.compile(
    rf"""{_MULTIPLIER}
    | (?:(?:{_MULTIPLIER})\ ?)? (?:{_CURRENCY})
    | (?:{_UNIT})? (?:/(?:{_UNIT}))*""",
    re.VERBOSE,
)
_SCALE = re.compile(rf"%|‰|(?:.*\ )?(?:{_MULTIPLIER})(?:\W.*)?")
_SYNONYMS = {"eur": "€", "euro": "€", "gbp": "£", "usd": "$", "us$": "$", "percent": "%"}


@lru_cache(maxsize=256)
def parse_unit(prefix: str, suffix: str) -> str | None:
    """Return the unit that the text before and after a number spells, or None if there is none.

    Spellings of one unit, such as "KG" and "kg" or "year" and "years", give the same result.
    """
    prefix = unicodedata.normalize("NFKC", prefix).lstrip()
    suffix = unicodedata.normalize("NFKC", suffix).rstrip()
    if prefix and not _PREFIX.fullmatch(prefix):
        return None
    if not _SUFFIX.fullmatch(suffix.lstrip()):
        return None
    is_label = not prefix and re.fullmatch("[A-Z]", suffix)  # Seat 12A, or a 4K screen.
    if is_label:
        return None
    return " ".join(_normalize_unit(part.strip()) for part in (prefix, suffix) if part)


def _normalize_unit(unit: str) -> str:
    """Return `unit` in one spelling, keeping the case that separates mW from MW and Mb from MB."""
    if re.fullmatch(_SPELLED_UNIT + "| kgs? | [kc]m | ml", unit, re.IGNORECASE | re.VERBOSE):
        unit = unit.lower().removesuffix("s")
    return _SYNONYMS.get(unit.lower(), unit)


def is_scale(unit: str) -> bool:
    """Return whether `unit` multiplies its number, as the signs in 12% and 5k do."""
    return bool(_SCALE.fullmatch(unit))
