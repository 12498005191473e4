"""Write a job's output file, and record the write in its `Outcome`."""

from typing import NamedTuple

from ..formats.header import OriginalFile
from ..formats.metadata_stripping import strip_original
from ..options import Options
from ..pipeline.selection import OutputFile
from ..utils.files import is_same_file, save_file, write_stdout
from .outcome import Outcome
from .policy import STREAM, BatchPolicy
from .task import Task


class OutputWriter(NamedTuple):
    """Writes the output of one task. Under `--check`, it only detects whether it would change."""

    task: Task
    options: Options
    policy: BatchPolicy
    original: OriginalFile | None  # the input as it was read
    outcome: Outcome

    def write_result(self, path: str, file: OutputFile) -> None:
        """Write a newly encoded `file` to `path`."""
        self._write_bytes(path, file.data)
        self._record_metadata_size(file)
        self.outcome.status = "written" if self.outcome.changed else "unchanged"

    def keep_original(self, file: OutputFile) -> None:
        """Leave the original in place, or copy it to the output path."""
        outcome = self.outcome
        outcome.status = "kept"
        outcome.output = self.task.input
        outcome.output_bytes = outcome.input_bytes
        self._record_metadata_size(file)
        if self.policy.in_place:
            self._keep_in_place(file)
        elif self.policy.output is not None:
            self._copy_original(file)

    def _record_metadata_size(self, file: OutputFile) -> None:
        """Set `outcome.metadata_bytes` to the size of the metadata retained in `file`."""
        if self.options.output.should_keep_metadata:
            stripped_data = strip_original(OriginalFile(file.format, file.data)) or file.data
            self.outcome.metadata_bytes = max(len(file.data) - len(stripped_data), 0)

    def _keep_in_place(self, file: OutputFile) -> None:
        """Rewrite the input only if its metadata was stripped."""
        options = self.options
        if options.edits.target_size or options.has_source_edits or options.palette.user_colors:
            self.outcome.add_note("use -o to write the result anyway")
        if not self.original or file.data != self.original.data:
            self._write_bytes(self.task.input, file.data)

    def _copy_original(self, file: OutputFile) -> None:
        """Copy the original to the output, under the input's suffix if the formats differ."""
        task = self.task
        path = task.output if file.format == task.format_name else task.get_input_format_path()
        if path != STREAM and is_same_file(path, task.input):
            return
        self._write_bytes(path, file.data)

    def _write_bytes(self, path: str, data: bytes) -> None:
        """Write `data` to `path` or `STREAM` as the policy allows, and update the outcome."""
        policy = self.policy
        outcome = self.outcome
        if path == STREAM:
            write_stdout(b"" if policy.check else data)
            outcome.changed = True
        else:
            # In place, the file must be unchanged since it was read, or a concurrent edit is lost.
            expected = self.original.data if self.original and policy.in_place else None
            force = policy.force or policy.in_place
            outcome.changed = save_file(
                path, data, force=force, dry_run=policy.check, expected=expected
            )
        outcome.output = path
        outcome.output_bytes = len(data)
