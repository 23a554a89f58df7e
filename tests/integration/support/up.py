"""`lance-commit up`, as a process in a terminal's foreground group."""

import os
import re
import signal
import subprocess

from support.client import has_input
from support.daemon import PATIENCE_SECONDS

ANY_PORTS = ["--listen", "127.0.0.1:0", "--worker-listen", "127.0.0.1:0"]


class Up:
    def __init__(self, command, **options):
        """`command` runs up to and including the warehouse."""
        self._command, self._options = [*command, *ANY_PORTS], options

    def __enter__(self):
        self.process = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,
            **self._options,
        )
        ready = has_input(self.process.stdout, 2 * PATIENCE_SECONDS)
        self.printed = ""
        for line in self.process.stdout if ready else ():
            self.printed += line
            if "Ctrl-C" in line:
                self.daemon_url, self.worker_url = re.findall(r"http://[\d.]+:\d+", self.printed)[
                    :2
                ]
                return self
        self.__exit__()
        raise AssertionError(f"it did not start: {self.printed}")

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def interrupt(self):
        """Presses Ctrl-C, and gives the exit code."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(2 * PATIENCE_SECONDS)
