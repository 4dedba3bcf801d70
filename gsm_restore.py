"""The launcher of ``gsm-restore``, whose code is in ``sklearn_gsm/_command``.

Importing any part of the package takes a second or two. This module lies outside it, so
that Ctrl-C during that time ends the command without a traceback.
"""

import os
import signal
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Import the command and run it, and return its exit status."""
    # Compiled modules may turn a KeyboardInterrupt into an ImportError, or ignore it.
    handler = signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    from sklearn_gsm._command import main as command

    signal.signal(signal.SIGINT, handler)
    return command.main(arguments)


if __name__ == "__main__":
    raise SystemExit(main())
