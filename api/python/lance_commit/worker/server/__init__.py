"""Serves rows over HTTP, on the data routes of the Lance Namespace protocol.

One event loop takes the requests and their bodies, and threads do the work through the client,
with the caller's token. Every other route is passed on to the daemon."""

import argparse
import contextlib
import threading
from collections.abc import Iterator

from ...connection import Connection
from ...errors import UnsupportedError
from ._options import Options, add_arguments

__all__ = ["add_arguments", "serving"]


@contextlib.contextmanager
def serving(
    connection: Connection, arguments: argparse.Namespace, stop: threading.Event
) -> Iterator[None]:
    """With `--listen`, serves until `stop` is set or the block ends, and then finishes the requests
    in hand. Of `connection` it uses the daemon's address, and never the token."""
    if arguments.listen is None:
        yield
        return
    try:
        from . import _listener
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f'--listen needs {error.name}; install the client\'s wheel with its extra "worker"'
        ) from error
    with _listener.running(connection._client.settings, Options.of(arguments), stop) as url:
        print(f"listening on {url}", flush=True)
        yield
