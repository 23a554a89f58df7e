"""The daemon lance-commitd, as a wheel. This file becomes the package's `__init__.py`."""

import os
import signal
import sys
from typing import NoReturn

PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lance-commitd")


def main() -> NoReturn:
    """Replaces this process with the daemon, so that signals and exit codes are its own."""
    # Python ignores these two, and a program inherits that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])
