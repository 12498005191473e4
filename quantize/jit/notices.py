"""One-time notices to the user, such as the reason for the delay of a first run.

The CLI registers a listener that prints every notice. Library callers get only the warnings.
"""

import warnings
from collections.abc import Callable

# Only the last listener is called.
listeners: list[Callable[[str], None]] = []
_sent_messages: set[str] = set()


def send_notice_once(message: str, warn: bool = False) -> None:
    """Pass `message` to the listener, unless this process has already sent it.

    Without a listener, it is issued as a RuntimeWarning if `warn` is set, and otherwise dropped.
    """
    if message in _sent_messages:
        return
    _sent_messages.add(message)
    if listeners:
        listeners[-1](message)
    elif warn:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
