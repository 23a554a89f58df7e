"""`lance-commit worker`."""

import argparse
import logging

from ..worker import server, upkeep
from . import _remote, _signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _remote.add_arguments(parser)
    server.add_arguments(parser)
    upkeep.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    stop = _signals.stop_event()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("lance_commit").setLevel(logging.INFO)
    with _remote.connection(arguments) as connection, server.serving(connection, arguments, stop):
        return upkeep.run(connection, arguments, stop)
