"""Process one file: read, validate, quantize and write it."""

import contextlib
import io
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..errors import QuantizeError, SkipError
from ..formats.catalog import FORMATS, Format
from ..formats.header import Header, LfsPointerError, OriginalFile, ProgressCallback
from ..formats.metadata_stripping import make_safe_copy
from ..formats.read import ImageLike, open_binary, read_bytes, read_image
from ..options import Options
from ..pipeline.idempotence import find_compliant_file
from ..pipeline.reading import LoadedInput, read_input
from ..pipeline.run import PipelineResult, run_pipeline
from ..pipeline.selection import (
    FileKind,
    OutputCandidates,
    OutputFile,
    Selection,
    SelectionPolicy,
    select_output,
)
from ..utils.files import FileChangedError, is_same_file
from .losses import FormatLosses
from .memory_limit import reserve_pixels
from .outcome import Outcome
from .output_writer import OutputWriter
from .policy import STREAM, BatchPolicy
from .reporting import report_result
from .task import Task

NOT_AN_IMAGE = "not an image"


class JobCallbacks(NamedTuple):
    """Callbacks for a job that runs in the command's own process."""

    on_result: Callable[[Selection], None] | None = None  # called before the output is written
    progress: ProgressCallback | None = None  # reports the number of processed frames


NO_CALLBACKS = JobCallbacks()


class _OutputExistsError(Exception):
    """Raised under `skip_existing` if an output exists. The message is its path."""


class _UnwritableFormatError(Exception):
    """Raised under `--format same` for an input that must be copied, such as a JPEG."""


def run_task(
    task: Task, options: Options, policy: BatchPolicy, callbacks: JobCallbacks = NO_CALLBACKS
) -> Outcome:
    """Run `task` and return its outcome. Errors are reported in the outcome, and never raised."""
    if task.options:
        options = task.options._replace(jobs=options.jobs)
    outcome = _run_job(task, options, policy, callbacks)
    # A file that is skipped or kept stays over the limit, which a check must not accept.
    size = outcome.output_bytes or outcome.input_bytes or 0
    is_existing_output = outcome.status == "skipped" and outcome.output
    if policy.check and not is_existing_output and not options.target.is_size_allowed(size):
        cause = f": {outcome.note}" if outcome.note else ""
        error = f"its {size:,} bytes exceed the limit of {options.target.max_size:,}{cause}"
        return Outcome(task.input, config=task.config_path, input_bytes=size, error=error)
    return outcome


def _run_job(task: Task, options: Options, policy: BatchPolicy, callbacks: JobCallbacks) -> Outcome:
    make_outcome = partial(Outcome, task.input, config=task.config_path)
    if not task.is_image_candidate:
        return make_outcome(status="skipped", note=NOT_AN_IMAGE)
    outcome = make_outcome()
    try:
        with contextlib.ExitStack() as resources:
            _Job(task, options, policy, callbacks, outcome, resources).process_file()
    except _OutputExistsError as error:
        return make_outcome(output=str(error), status="skipped", input_bytes=outcome.input_bytes)
    except (SkipError, FileChangedError, LfsPointerError) as error:
        return make_outcome(status="skipped", input_bytes=outcome.input_bytes, note=str(error))
    except QuantizeError as error:
        if outcome.width is None and task.is_non_image(error):
            return make_outcome(status="skipped", note=NOT_AN_IMAGE)
        return make_outcome(error=task.format_error(error))
    except MemoryError:
        return make_outcome(error="out of memory; free some, or use fewer --jobs")
    except Exception as error:  # An internal error must not abort the other files either.
        return make_outcome(error=f"internal error ({error!r}); please report it")
    return outcome


@dataclass
class _Job:
    """The steps of one task, which populate `outcome`."""

    task: Task
    options: Options
    policy: BatchPolicy
    callbacks: JobCallbacks
    outcome: Outcome
    resources: contextlib.ExitStack
    # Set by `_handle_header`.
    input_format_name: str = field(init=False)
    output: str = field(init=False)
    format: Format = field(init=False)

    def process_file(self) -> None:
        """Read and quantize the input, and write the result or keep the original."""
        options = self.options
        policy = self.policy
        source = self._open_input()
        progress = self.callbacks.progress
        try:
            loaded = read_input(source, options, self.resources, self._handle_header, progress)
        except _UnwritableFormatError:
            self._copy_input(source)
            return
        writer = OutputWriter(self.task, options, policy, loaded.original, self.outcome)
        losses = FormatLosses(options, self.format)

        compliant_file = None
        if policy.in_place:
            losses.check_replaceable(loaded.decode_source(options), policy.force)
            compliant_file = find_compliant_file(loaded, options, self.format)
        stem = os.path.splitext(os.path.basename(self.output))[0]
        get_result = partial(self._quantize_input, loaded, losses)
        selection = select_output(
            OutputCandidates(
                self.format, get_result, stem.strip(STREAM) or "image", compliant_file
            ),
            SelectionPolicy(policy.in_place, policy.force, self.task.is_default_format),
        )
        file, _, result = selection
        if result and self.callbacks.on_result:
            self.callbacks.on_result(selection)
        report_result(self.outcome, selection, losses, options)
        if file.kind is FileKind.ORIGINAL:
            writer.keep_original(file)
            return
        if result and policy.should_keep_previews:
            self._add_preview(source, loaded, result, file)
        writer.write_result(self.output, file)

    def _copy_input(self, source: ImageLike) -> None:
        """Copy the input to the output, without the metadata that the options strip."""
        options = self.options
        name = self.input_format_name.upper()
        if options.has_source_edits:  # A copy would publish what a crop is meant to remove.
            raise QuantizeError(f"{name} cannot be edited in its own format; omit --format same")
        original = self._read_original(source)
        assert original
        data = make_safe_copy(original, options)
        if data is None:
            raise QuantizeError(f"the metadata of {name} cannot be removed; use --metadata keep")
        is_stripped = not options.output.should_keep_metadata
        if (
            is_stripped
            and read_image(data, options.max_pixels).first_frame.metadata.has_hidden_pixels
        ):
            raise QuantizeError("a copy would contain its hidden pixels; omit --format same")
        if not options.target.is_size_allowed(len(data)):
            raise QuantizeError(
                f"its {len(data):,} bytes exceed the limit of {options.target.max_size:,}, and "
                f"{name} is only copied; omit --format same"
            )
        self.outcome.encoding = FileKind.ORIGINAL.value
        self.outcome.add_note(f"{name} cannot hold a palette")
        writer = OutputWriter(self.task, options, self.policy, original, self.outcome)
        writer.keep_original(OutputFile(data, original.format, FileKind.ORIGINAL))

    def _open_input(self) -> ImageLike:
        """Return the source to read, and set `outcome.input_bytes`."""
        task = self.task
        source: ImageLike = task.input
        size = task.size
        if not size:  # It may be a pipe, which can be read only once.
            pipe = sys.stdin.buffer if task.input == STREAM else task.input
            file = self.resources.enter_context(open_binary(pipe))
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            source = file
        frame_sizes = [os.path.getsize(path) for path in task.frames if os.path.isfile(path)]
        self.outcome.input_bytes = sum(frame_sizes) or size
        return task.frames or source

    def _handle_header(self, header: Header) -> None:
        """Resolve the output from `header`, and block until its pixels can be reserved."""
        task = self.task
        policy = self.policy
        if task.error:
            raise QuantizeError(task.error)
        self.input_format_name = header.format
        self.output, format_name = task.resolve_destination(header)
        # A shared palette may have changed since the last run, so the output must be compared.
        if policy.skip_existing and not policy.shared_palette:
            for output in task.list_output_paths(header):
                if os.path.isfile(output) and not is_same_file(output, task.input):
                    raise _OutputExistsError(output)
        if format_name not in FORMATS and policy.is_same_format:
            raise _UnwritableFormatError
        if format_name not in FORMATS:
            kind = "a video" if header.video else format_name.upper()
            raise SkipError(f"{kind} cannot hold a palette; use -o to convert it")
        self.format = FORMATS[format_name]
        self.resources.enter_context(reserve_pixels(header.width * header.height))

    def _quantize_input(self, loaded: LoadedInput, losses: FormatLosses) -> PipelineResult:
        """Run the pipeline, and record each frame in `losses`."""
        loaded = loaded._replace(content=loaded.content.map_frames(losses.record_frame))
        result = run_pipeline(loaded, self.options, self.format, self.callbacks.progress)
        self.outcome.width = result.source.first_frame.width
        self.outcome.height = result.source.first_frame.height
        return result

    def _add_preview(
        self, source: ImageLike, loaded: LoadedInput, result: PipelineResult, file: OutputFile
    ) -> None:
        """Set `outcome.preview` for the review page."""
        from .preview import build_preview

        original = loaded.original or (None if loaded.is_video else self._read_original(source))
        self.outcome.preview = build_preview(result, loaded._replace(original=original), file)

    def _read_original(self, source: ImageLike) -> OriginalFile | None:
        """Return the input file, or None if the input is a list of frames."""
        if self.task.frames:
            return None
        if isinstance(source, io.IOBase):
            source.seek(0)
        return OriginalFile(self.input_format_name, read_bytes(source))
