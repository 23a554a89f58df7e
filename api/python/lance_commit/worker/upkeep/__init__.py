"""Asks the daemon which tables need upkeep, and does it."""

import argparse
import threading

from ...connection import Connection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `lance-commit worker` that concern upkeep."""


def run(connection: Connection, arguments: argparse.Namespace, stop: threading.Event) -> int:
    """Works until `stop` is set, and returns the exit code."""
    stop.wait()
    return 0
