"""The command `lance-commit`.

Each subcommand is a module in this folder with two functions: `add_arguments(parser)`, and
`run(arguments)`, which returns the exit code. Every module is imported for `--help`, so one that
needs an extra imports it inside `run`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from ..errors import CommitdError, OutcomeUnknownError, UnavailableError

_SUBCOMMANDS = {
    "up": "Run a daemon and a worker on this machine, until Ctrl-C",
    "ingest": "Load Parquet, CSV or JSON lines files into a table",
    "worker": "Compact tables and bring their indices up to date",
    "duplicates": "List the keys that several rows of a table have",
}

# As for the client subcommands of lance-commitd. argparse also exits with 2.
EXIT_REFUSED = 1
EXIT_UNANSWERED = 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lance-commit")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _SUBCOMMANDS.items():
        module = importlib.import_module(f".{name.replace('-', '_')}", __name__)
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary}.")
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except CommitdError as error:
        print(f"lance-commit: {error}", file=sys.stderr)
        unanswered = isinstance(error, UnavailableError | OutcomeUnknownError)
        return EXIT_UNANSWERED if unanswered else EXIT_REFUSED
