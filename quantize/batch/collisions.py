"""Detect tasks that would write to the same path, before any of them runs.

The final output paths of a task depend on its input's header. To avoid opening every input, the
planned paths are hashed first, and only tasks with colliding hashes are opened and compared.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..errors import BadValueError, QuantizeError
from ..utils.files import is_same_file, make_path_key
from .task import Task, read_input_header


class _PlannedWrite(NamedTuple):
    """An input path, and an output path that its job may write."""

    input: str
    output: str


def hash_output_path(output: str, in_place: bool) -> int:
    """Return a hash that is equal for any two planned outputs that may become the same path."""
    if in_place:
        return hash(make_path_key(os.path.realpath(output)))
    # The suffix is omitted, because an animation or a copied original keeps the input's suffix.
    stem = os.path.splitext(output)[0]
    return hash(make_path_key(os.path.abspath(stem)))


def find_duplicate_tasks(tasks: Iterable[Task], output_hashes: np.ndarray) -> set[int]:
    """Return the indices of the tasks that have the same input and output as an earlier one.

    `output_hashes` holds each task's `hash_output_path`. `tasks` is iterated only on a collision.

    Raises:
        BadValueError: Two different images would be written to one path.
    """
    sorted_hashes = np.sort(output_hashes)
    equals_previous = sorted_hashes[1:] == sorted_hashes[:-1]
    colliding_hashes = set(sorted_hashes[1:][equals_previous].tolist())
    if not colliding_hashes:
        return set()
    writes_by_hash: defaultdict[int, list[_PlannedWrite]] = defaultdict(list)
    duplicates = set()
    for index, task in enumerate(tasks):
        task_hash = int(output_hashes[index])
        if task_hash not in colliding_hashes:
            continue
        earlier_writes = writes_by_hash[task_hash]
        outputs = _resolve_outputs(task)
        overlapping_writes = [
            write
            for write in earlier_writes
            if any(_is_same_entry(write.output, output) for output in outputs)
        ]
        _check_output_collisions(task.input, overlapping_writes)
        if overlapping_writes:
            duplicates.add(index)
        else:
            earlier_writes.extend(_PlannedWrite(task.input, output) for output in outputs)
    return duplicates


def _check_output_collisions(input_path: str, overlapping_writes: list[_PlannedWrite]) -> None:
    """Raise `BadValueError` if another input is written to an output of `input_path`."""
    for write in overlapping_writes:
        if not _is_same_entry(write.input, input_path):
            raise BadValueError(
                f"{write.input} and {input_path} would both be written to {write.output}; "
                "rename one, or run them separately"
            )


def _resolve_outputs(task: Task) -> list[str]:
    """Return the paths that the job may write, according to its input's header."""
    if not task.is_image_candidate:
        return []
    try:
        return task.list_output_paths(read_input_header(task.input))
    except QuantizeError as error:
        return [] if task.is_non_image(error) else [task.output]


def _is_same_entry(first: str, second: str) -> bool:
    """Return whether two paths resolve to one directory entry. Hard links are distinct entries."""
    first = os.path.realpath(first)
    second = os.path.realpath(second)
    return make_path_key(first) == make_path_key(second) and is_same_file(first, second)
