"""Bound the memory use of a process by limiting the pixels that its jobs hold concurrently."""

import contextlib
import os
import threading
from collections.abc import Iterator

# The limit on the sum of all reservations in one process.
MAX_RESERVED_PIXELS = 128_000_000

# Guards `_reserved_count`, and is notified when it decreases.
_condition = threading.Condition()
_reserved_count = 0


def _reset_reservations() -> None:
    """Clear all reservations. A forked child lacks the threads that would release them."""
    global _condition, _reserved_count
    _condition = threading.Condition()
    _reserved_count = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_reservations)


@contextlib.contextmanager
def reserve_pixels(pixel_count: int) -> Iterator[None]:
    """Block until `pixel_count` fits in `MAX_RESERVED_PIXELS`, and reserve it for the context.

    A `pixel_count` above the limit blocks until nothing else is reserved.
    """
    global _reserved_count

    def can_reserve() -> bool:
        return _reserved_count == 0 or _reserved_count + pixel_count <= MAX_RESERVED_PIXELS

    with _condition:
        _condition.wait_for(can_reserve)
        _reserved_count += pixel_count
    try:
        yield
    finally:
        with _condition:
            _reserved_count -= pixel_count
            _condition.notify_all()
