"""Resolve the options of a run, and of each input, from the flags and `quantize.toml` files.

An input's settings depend on where the input is, and not on where the command is run.
"""

import argparse
import functools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..batch.policy import STREAM, BatchPolicy, FileSettings
from ..errors import BadValueError
from ..keywords import KEYWORDS, make_options
from ..options import Options
from .arguments import get_explicit_arguments
from .config import FILE_NAME, has_config, merge_settings, read_config
from .messages import prefix_errors


def make_policy(args: argparse.Namespace, keeps_previews: bool) -> BatchPolicy:
    """Return the policy that the flags describe. `SettingsResolver` validates it."""
    policy = BatchPolicy(
        **get_explicit_arguments(args, *BatchPolicy._fields), should_keep_previews=keeps_previews
    )
    if args.inputs == [STREAM] and not (policy.output or policy.in_place):
        return policy._replace(output=STREAM)
    return policy


def _get_logical_working_directory() -> str:
    """Return the working directory from $PWD, with symbolic links unresolved."""
    logical_path = os.environ.get("PWD", "")
    is_current = os.path.isabs(logical_path) and os.path.realpath(logical_path) == os.getcwd()
    return logical_path if is_current else os.getcwd()


class _Project:
    """A `quantize.toml`, with its patterns compiled.

    Args:
        directory: The absolute path of the directory that holds the file.
    """

    def __init__(self, directory: str) -> None:
        from ..batch.patterns import PathPatterns, get_relative_path

        self.config = read_config(get_relative_path(os.path.join(directory, FILE_NAME)))
        with prefix_errors(self.config.path):
            self.exclusions = PathPatterns(self.config.exclude, directory)
            self._rule_patterns = [
                PathPatterns(rule.patterns, directory) for rule in self.config.rules
            ]

    def match_rules(self, path: str) -> tuple[int, ...]:
        """Return the indices of the rules that match the file at an absolute path."""
        indexed_patterns = enumerate(self._rule_patterns)
        return tuple(index for index, patterns in indexed_patterns if patterns.is_match(path))


class _ProjectMatch(NamedTuple):
    """The project that an input belongs to, if any, and the indices of the rules that match it."""

    project: _Project | None
    rule_indices: tuple[int, ...] = ()


class SettingsResolver:
    """Finds and merges settings. Flags override a file's top level, and its rules override flags.

    Attributes:
        options: The options of the run, which are those of the first input's project.

    Raises:
        QuantizeError: A flag or a `quantize.toml` is invalid. `resolve` may raise it too.
    """

    def __init__(self, args: argparse.Namespace, policy: BatchPolicy) -> None:
        self._policy = policy
        self._working_directory = _get_logical_working_directory()
        self._should_read_config = not args.no_config
        self._defaults = {} if args.default_quality is None else {"quality": args.default_quality}
        # A boolean flag that was not given is False, and must not override the file.
        flags = get_explicit_arguments(args, *KEYWORDS)
        self._flags = {name: value for name, value in flags.items() if value is not False}
        self._side_outputs = get_explicit_arguments(args, "save_palette", "chart")
        self._find_projects = functools.cache(self._search_projects)
        self._resolve_directory = functools.cache(os.path.realpath)
        self._get_settings = functools.cache(self._make_settings)

        first_input = args.inputs[0] if args.inputs else os.curdir
        project = self._find_nearest_project(os.path.abspath(first_input))
        self.options = self._make_options(_ProjectMatch(project))
        # A mistake in a rule is reported even if no input matches that rule.
        for index in range(len(project.config.rules) if project else 0):
            self._make_options(_ProjectMatch(project, (index,)))

    def resolve_settings(self, path: str) -> FileSettings | None:
        """Return the settings for an input, or None if a project that holds it excludes it."""
        matches = []
        for location in self._list_locations(path):
            projects = self._find_projects(os.path.dirname(location))
            if any(project.exclusions.is_match(location) for project in projects):
                return None
            if projects:
                matches.append(_ProjectMatch(projects[0], projects[0].match_rules(location)))
        if not matches:
            return self._get_settings(_ProjectMatch(self._find_nearest_project(os.getcwd())))
        # A rule protects a file whether it matches the link or its target.
        return self._get_settings(max(matches, key=lambda match: bool(match.rule_indices)))

    def _list_locations(self, path: str) -> list[str]:
        """Return the absolute path of a file with links resolved, and without if that differs."""
        directory, name = os.path.split(path)
        if os.path.islink(path):
            real_path = os.path.realpath(path)
        else:
            real_path = os.path.join(self._resolve_directory(directory), name)
        # The system resolves ".." from the real working directory, and not from the logical one.
        base = os.getcwd() if os.pardir in directory else self._working_directory
        typed_path = os.path.normpath(os.path.join(base, path))
        return list(dict.fromkeys([real_path, typed_path]))

    def _find_nearest_project(self, directory: str) -> _Project | None:
        """Return the project that holds `directory`, or else that of the working directory."""
        projects = self._find_projects(directory) or self._find_projects(os.getcwd())
        return projects[0] if projects else None

    def _search_projects(self, directory: str) -> list[_Project]:
        """Return the projects in an absolute directory and its ancestors, the nearest first."""
        if not self._should_read_config:
            return []
        parent = os.path.dirname(directory)
        outer_projects = [] if parent == directory else self._find_projects(parent)
        if not has_config(directory):
            return outer_projects
        return [_Project(directory), *outer_projects]

    def _make_settings(self, match: _ProjectMatch) -> FileSettings:
        """Return the settings for the inputs of one project that match the same rules."""
        project, rule_indices = match
        config_path = project.config.path if project else None
        options = self._make_options(match)
        if not rule_indices and options == self.options:
            return FileSettings(None, config_path)
        if not rule_indices and self._policy.shared_palette:
            raise BadValueError(
                "--shared-palette needs equal settings for all inputs, but they have different "
                f"{FILE_NAME} files; run each project separately, or add --no-config"
            )
        return FileSettings(self._policy.apply_constraints(options), config_path)

    def _make_options(self, match: _ProjectMatch) -> Options:
        """Return the validated options for a match, with its rules merged in order."""
        project, rule_indices = match
        if project is None:
            return self._validate_keywords(merge_settings(self._defaults, self._flags))
        config = project.config
        rule_layers = [config.rules[index].settings for index in rule_indices]
        layers = [config.settings, self._flags, *rule_layers]
        rule_numbers = " and ".join(str(index + 1) for index in rule_indices)
        origin = f"{config.path}: rule {rule_numbers}" if rule_indices else config.path
        with prefix_errors(f"with {origin}"):
            return self._validate_keywords(functools.reduce(merge_settings, layers, self._defaults))

    def _validate_keywords(self, values: Mapping[str, Any]) -> Options:
        """Return the options for these keywords, or raise if they contradict the policy."""
        options = make_options({**values, **self._side_outputs})
        self._policy.validate_options(options, has_explicit_k="k" in values)
        return options
