"""The inputs and options that every suite is given."""

from pathlib import Path
from typing import NamedTuple


class BenchmarkSettings(NamedTuple):
    """The inputs and options of one run of the benchmark.

    Attributes:
        paths_by_directory: The input files, grouped by the name of their directory.
        temporary_directory: An empty directory, which is removed after the run.
        effort: The effort at which the `look` suite runs quantize.
        groups: Additional rows for the `look` and `web` suites, each as comma-separated globs.
        graphics: The directory on which the `directories` suite times `--quality`, or None.
        icons: The icon files or directories for the `directories` suite, or None.
    """

    paths_by_directory: dict[str, list[Path]]
    temporary_directory: Path
    effort: str
    groups: list[str]
    graphics: Path | None
    icons: list[Path] | None

    @property
    def paths(self) -> list[Path]:
        """All the input files, in one list."""
        return [path for paths in self.paths_by_directory.values() for path in paths]

    @property
    def paths_by_row(self) -> dict[str, list[Path]]:
        """The input files of each directory, and then those of each group that matches any."""
        rows = dict(self.paths_by_directory)
        for group in self.groups:
            patterns = group.split(",")
            rows[f"`{group}`"] = [path for path in self.paths if any(map(path.match, patterns))]
        return {name: paths for name, paths in rows.items() if paths}
