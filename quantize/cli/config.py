"""Read a project's `quantize.toml`, and merge its settings with the flags.

Importing this module does not import NumPy, so without such a file the only cost is the search.
"""

import os
import stat
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import BadValueError, QuantizeError, make_file_error
from ..formats.palettes.named import get_named_palette
from ..keywords import KEYWORDS
from .messages import prefix_errors

FILE_NAME = "quantize.toml"
MAX_FILE_BYTES = 2**20
# The options that the file may set. None of them selects an output path.
ALLOWED_KEYS = (
    "k", "tune", "effort", "quality", "max_size", "dither", "dither_strength", "dither_space",
    "gamut", "palette", "lock", "bits", "transparent_index", "fit", "fill", "pad", "background",
    "metadata", "requantize", "color_profile",
)  # fmt: skip
KEY_ALIASES = {"colors": "k", "colours": "k"}
# A key in `COLOR_KEYS` cancels the lower-priority keys of both sets. A key in `TARGET_KEYS` cancels
# those of `COLOR_KEYS` only.
COLOR_KEYS = {"k", "palette", "gamut", "tune"}
TARGET_KEYS = {"quality", "max_size"}
# These would change the colours of a given palette, or of a lossless file.
CONSTRAINT_KEYS = {"lock", "bits", "transparent_index"}
SIZE_KEYS = {"fit", "fill", "pad"}

type ConfigValues = dict[str, Any]


class RuleSettings(NamedTuple):
    """One `[[rule]]` of the file."""

    patterns: list[str]
    settings: ConfigValues


class ProjectConfig(NamedTuple):
    """The content of a `quantize.toml`. Each value has been validated individually."""

    path: str
    settings: ConfigValues
    exclude: list[str]
    rules: list[RuleSettings]


def has_config(directory: str) -> bool:
    """Return whether `directory` holds a `quantize.toml` that may be trusted."""
    try:
        status = os.lstat(os.path.join(directory, FILE_NAME))
    except OSError, ValueError:
        return False
    # Any user can create a file in a directory such as /tmp, and its rules would override flags.
    shared_mode = stat.S_ISVTX | stat.S_IWOTH
    is_shared = os.stat(directory).st_mode & shared_mode == shared_mode
    return not is_shared or status.st_uid == os.geteuid()


def read_config(path: str) -> ProjectConfig:
    """Return the content of a file, or raise an error that names the invalid line or key."""
    with prefix_errors(path):
        table = _normalize_keys(_load_toml(path))
        exclude = _parse_patterns("exclude", table.pop("exclude", []))
        rule_tables = table.pop("rule", [])
        if not isinstance(rule_tables, list) or not all(isinstance(t, dict) for t in rule_tables):
            raise BadValueError(f"each rule must start with [[rule]], not be {rule_tables!r}")
        directory = os.path.dirname(path)
        rules = []
        for rule_number, rule_table in enumerate(rule_tables, 1):
            with prefix_errors(f"rule {rule_number}"):
                rules.append(_parse_rule(_normalize_keys(rule_table), directory))
        return ProjectConfig(path, _parse_settings(table, directory), exclude, rules)


def merge_settings(base: Mapping[str, Any], layer: Mapping[str, Any]) -> ConfigValues:
    """Return the settings of `layer`, and those of `base` that it neither sets nor contradicts."""
    cancelled_keys: set[str] = set()
    if layer.keys() & (COLOR_KEYS - {"gamut"}):
        cancelled_keys |= COLOR_KEYS | TARGET_KEYS
    if layer.keys() & TARGET_KEYS:
        cancelled_keys |= COLOR_KEYS
    if layer.keys() & SIZE_KEYS:
        cancelled_keys |= SIZE_KEYS
    if "palette" in layer:
        cancelled_keys |= CONSTRAINT_KEYS - {"transparent_index"}
    if _is_lossless(layer):
        cancelled_keys |= CONSTRAINT_KEYS | TARGET_KEYS
    return {name: value for name, value in base.items() if name not in cancelled_keys} | dict(layer)


def _is_lossless(settings: Mapping[str, Any]) -> bool:
    """Return whether the settings have a minimum quality of 100."""
    if "quality" not in settings:
        return False
    min_quality, _ = KEYWORDS["quality"].parse("quality", settings["quality"])
    return bool(min_quality == 100)


def _load_toml(path: str) -> dict[str, Any]:
    """Return the top-level table of a TOML file."""
    import tomllib

    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise BadValueError(f"it is over the limit of {MAX_FILE_BYTES:,} bytes")
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise make_file_error(error, "read it") from error
    except UnicodeDecodeError as error:
        raise BadValueError("it is not in UTF-8; save it in that encoding") from error
    except tomllib.TOMLDecodeError as error:
        raise BadValueError(f"it is not valid TOML: {error}") from error


def _normalize_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Return the table with keys such as "Max-Size" normalised to keyword names."""
    normalized = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        name = KEY_ALIASES.get(name, name)
        if name in normalized:
            raise BadValueError(f"{key} is set twice")
        normalized[name] = value
    return normalized


def _parse_patterns(name: str, value: Any) -> list[str]:
    """Return the value of the key `name` as a list of patterns. A single one needs no list."""
    patterns = value if isinstance(value, list) else [value]
    if not all(isinstance(pattern, str) and pattern.strip() for pattern in patterns):
        raise BadValueError(f'{name} must be a pattern such as "art/**", or a list, not {value!r}')
    return patterns


def _parse_rule(table: dict[str, Any], directory: str) -> RuleSettings:
    """Return the patterns and the validated settings of one `[[rule]]` table."""
    if not table.get("match"):
        raise BadValueError('it needs a match, such as match = "textures/**"')
    patterns = _parse_patterns("match", table.pop("match"))
    return RuleSettings(patterns, _parse_settings(table, directory))


def _parse_settings(table: dict[str, Any], directory: str) -> ConfigValues:
    """Return the validated settings of a table, with palette paths relative to `directory`."""
    for name, value in table.items():
        if name not in ALLOWED_KEYS:
            raise BadValueError(f"{name} cannot be set here; use {', '.join(ALLOWED_KEYS)}")
        is_boolean = name == "requantize"
        if isinstance(value, bool) != is_boolean or isinstance(value, dict):
            raise BadValueError(f"{name} cannot be {value!r}")
    settings = {}
    for name, value in table.items():
        settings[name] = _locate_palette(value, directory) if name in ("palette", "lock") else value
        try:
            KEYWORDS[name].parse(name, settings[name])
        except QuantizeError as error:
            raise BadValueError(str(error) if name in str(error) else f"{name}: {error}") from error
    return settings


def _locate_palette(value: Any, directory: str) -> Any:
    """Return `value` joined to `directory` if that is a palette file, and otherwise `value`."""
    if not isinstance(value, str) or get_named_palette(value):
        return value
    path = os.path.join(directory, value)
    return path if os.path.isfile(path) else value
