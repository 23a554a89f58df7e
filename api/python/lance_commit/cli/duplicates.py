"""`lance-commit duplicates`."""

import argparse
import json
import sys

from . import _remote

EXIT_FOUND = 3  # as `lance-commitd plan` has it for differences


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="Such as team$events")
    parser.add_argument(
        "columns", metavar="COLUMN", nargs="*", help="Default: those of the policy unique_key"
    )
    parser.add_argument("--branch", metavar="NAME", help="Default: main")
    _remote.add_arguments(parser)
    parser.epilog = (
        "Prints a line of JSON for each key that several rows have. "
        f"Exits with {EXIT_FOUND} if there is one, and with 0 if there is none."
    )


def _plain(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def run(arguments: argparse.Namespace) -> int:
    with _remote.connection(arguments) as connection:
        table = connection.open_table(arguments.table, branch=arguments.branch)
        found = table.duplicates(arguments.columns or None)
    for batch in found.to_batches(max_chunksize=8192):
        for key in batch.to_pylist():
            count = key.pop(found.column_names[-1])
            print(json.dumps({"key": key, "count": count}, default=_plain))
    print(f"keys that several rows have: {len(found)}", file=sys.stderr)
    return EXIT_FOUND if len(found) else 0
