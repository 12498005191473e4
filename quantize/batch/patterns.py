"""Match paths against the patterns of `--exclude` and `quantize.toml`.

The syntax is that of `.gitignore`. A pattern that fails to match leaves a file unprotected, so an
ambiguous pattern matches under each of its interpretations: brackets are a character class or
literal text, braces and commas list alternatives or are literal text, and a backslash is an escape
or a separator.
"""

import functools
import glob
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import BadValueError

# The limit on the brace expansions of one pattern, which grow exponentially.
MAX_ALTERNATIVES = 1000
# The number of cached directory matches. A search visits directories in order.
DIRECTORY_CACHE_SIZE = 4096

_BRACE_GROUP = re.compile(r"\{([^{}]*,[^{}]*)\}")
_ESCAPED_CHARACTER = re.compile(r"\\(.)")
_SEPARATOR_BACKSLASH = re.compile(r"\\(?![][#! ])")


class _CompiledPattern(NamedTuple):
    """One pattern, as a regular expression for a relative path."""

    is_negated: bool  # it starts with "!", and so cancels earlier matches
    regex: re.Pattern[str]  # for normalised paths, in which a directory ends with a slash


class PathPatterns:
    """An ordered list of patterns, of which the last match takes precedence.

    Patterns that contain a slash are relative to `base_directory`.

    Raises:
        BadValueError: The first pattern is negated, or one exceeds `MAX_ALTERNATIVES`.
    """

    def __init__(self, patterns: Sequence[str], base_directory: str) -> None:
        self._base_directory = os.path.abspath(base_directory)
        patterns = [pattern for pattern in patterns if pattern.strip()]
        self._patterns = [_compile_pattern(pattern, self._base_directory) for pattern in patterns]
        if self._patterns and self._patterns[0].is_negated:
            raise BadValueError(
                f"pattern {patterns[0]} starts with !, but there is no earlier pattern to cancel; "
                f"for a name that starts with !, write **/{patterns[0]}"
            )
        cache = functools.lru_cache(DIRECTORY_CACHE_SIZE)
        self._is_directory_match = cache(self._is_directory_or_ancestor_match)

    def is_match(self, path: str, root: str | None = None) -> bool:
        """Return whether the file at `path`, or a directory between it and `root`, matches.

        Both are absolute. Patterns with a slash are tried relative to `root` and `base_directory`.
        """
        root = root or self._base_directory
        # As in Git, a negated pattern has no effect inside a directory that matches.
        if self._is_directory_match(os.path.dirname(path), root):
            return True
        return self._is_entry_match(path, root, suffix="")

    def _is_directory_or_ancestor_match(self, directory: str, root: str) -> bool:
        is_below_root = directory != root and directory.startswith(os.path.join(root, ""))
        if not is_below_root:
            return False
        if self._is_directory_match(os.path.dirname(directory), root):
            return True
        return self._is_entry_match(directory, root, suffix="/")

    def _is_entry_match(self, path: str, root: str, suffix: str) -> bool:
        """Return whether `path` itself matches. `suffix` is "/" if it is a directory."""
        relative_paths = [
            _normalize_text(get_relative_path(path, base).replace(os.sep, "/")) + suffix
            for base in {root, self._base_directory}
        ]
        for is_negated, regex in reversed(self._patterns):
            if any(map(regex.match, relative_paths)):
                return not is_negated
        return False


def get_relative_path(path: str, start: str = os.curdir) -> str:
    """Return `path` relative to `start`, or unchanged if they are on different drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return path


def _normalize_text(text: str) -> str:
    """Return `text` in lower case and in NFC form, since macOS stores names decomposed."""
    return unicodedata.normalize("NFC", text.lower())


def _compile_pattern(pattern: str, base_directory: str) -> _CompiledPattern:
    """Return a pattern compiled so that it matches under any of its interpretations."""
    body = pattern.strip().removeprefix("!")
    variants = {body, *_expand_braces(body), *_expand_braces(f"{{{body}}}")}
    # An absolute or ".." pattern is also tried as a path, relative to `base_directory`.
    variants |= {
        "/" + get_relative_path(os.path.join(base_directory, variant), base_directory)
        for variant in variants
        if os.path.isabs(variant) or os.pardir in variant
    }
    globs = {text for variant in variants for text in _list_interpretations(variant)}
    regex = "|".join(_translate_glob(_normalize_text(text)) for text in globs)
    return _CompiledPattern(pattern.lstrip().startswith("!"), re.compile(regex))


def _expand_braces(pattern: str) -> list[str]:
    """Return the alternatives of a pattern: ["a.png", "a.gif"] for "a.{png,gif}"."""
    pending = [pattern]
    alternatives: list[str] = []
    while pending:
        text = pending.pop()
        if group := _BRACE_GROUP.search(text):
            prefix = text[: group.start()]
            suffix = text[group.end() :]
            pending += [prefix + choice.strip() + suffix for choice in group[1].split(",")]
        else:
            alternatives.append(text)
        if len(alternatives) > MAX_ALTERNATIVES:
            raise BadValueError(f"pattern {pattern} has over {MAX_ALTERNATIVES:,} alternatives")
    return alternatives


def _list_interpretations(pattern: str) -> Iterator[str]:
    """Yield the pattern in the syntax of `glob`, for each meaning of backslashes and brackets."""
    for text in (pattern, pattern.replace("\\", "/"), _SEPARATOR_BACKSLASH.sub("/", pattern)):
        with_classes = text.replace("[^", "[!")
        with_literal_brackets = re.sub(r"(?<!\\)\[", r"\\[", text)
        for escaped in (with_classes, with_literal_brackets):
            yield _ESCAPED_CHARACTER.sub(lambda match: glob.escape(match[1]), escaped)


def _translate_glob(pattern: str) -> str:
    """Return the regular expression for one glob, under the anchoring rules of `.gitignore`."""
    is_anchored = "/" in pattern.rstrip("/")
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if parts[-1:] == ["**"]:
        parts.append("*")  # It matches the contents of a directory, and not the directory itself.
    if not is_anchored:
        parts.insert(0, "**")
    path_glob = "/".join(parts)
    globs = [f"{path_glob}/"] if pattern.endswith("/") else [f"{path_glob}/", path_glob]
    return "|".join(
        glob.translate(text, recursive=True, include_hidden=True, seps="/") for text in globs
    )
