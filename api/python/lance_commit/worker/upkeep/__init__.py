"""Asks the daemon which tables need upkeep, and does it.

The daemon plans the jobs, so the worker holds no rule. It may be killed at any moment: a job only
writes new files until its one commit, and its lease on the table lapses."""

import argparse
import math
import threading

from ...connection import Connection
from ._jobs import Jobs
from ._leases import Leases
from ._scheduler import Scheduler


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86400:
        raise argparse.ArgumentTypeError(f"expected seconds, above 0 and up to 86400, not {text!r}")
    return seconds


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `lance-commit worker` that concern upkeep."""
    group = parser.add_argument_group("upkeep")
    group.add_argument(
        "--interval",
        metavar="SECONDS",
        type=_seconds,
        default=1.0,
        help="How often to ask the daemon what is due, while nothing is (default: 1)",
    )
    group.add_argument(
        "--jobs",
        metavar="N",
        type=_count,
        default=2,
        help="How many small jobs, and how many large ones, run at once (default: 2)",
    )
    group.add_argument(
        "--ray-address", metavar="ADDRESS", help="Run large compactions on this Ray cluster"
    )
    mode = group.add_mutually_exclusive_group()
    mode.add_argument("--once", action="store_true", help="Exit when nothing is due any more")
    mode.add_argument("--no-upkeep", action="store_true", help="Leave upkeep to other workers")


def run(connection: Connection, arguments: argparse.Namespace, stop: threading.Event) -> int:
    """Works until `stop` is set, and returns the exit code."""
    if arguments.no_upkeep:
        stop.wait()
        return 0
    with Leases(connection) as leases:
        jobs = Jobs(connection, leases, arguments.ray_address)
        scheduler = Scheduler(connection, jobs, arguments.jobs, arguments.interval, stop)
        if arguments.once:
            return 0 if scheduler.drain() else 1
        # A worker that also serves rows does so with its callers' tokens, even if it has none.
        scheduler.serve(insist=bool(getattr(arguments, "listen", None)))
    return 0
