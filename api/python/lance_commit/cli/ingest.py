"""`lance-commit ingest`."""

import argparse
import codecs
import contextlib
import re
import sys

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InvalidInputError, NotFoundError
from ..ingesting import _load
from ..ingesting._file import Options
from ..ingesting._text import Notation
from ..table import Table
from ..writing._draft import CommitOptions
from . import _remote

EXIT_INTERRUPTED = 130


def _type(name: str) -> pa.DataType:
    if vector := re.fullmatch(r"(.+)\[(\d+)\]", name):
        return pa.list_(_type(vector[1]), int(vector[2]))
    if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    if zoned := re.fullmatch(r"timestamp\[(\w+), ?tz=(.+)\]", name):
        return pa.timestamp(*zoned.groups())
    return pa.json_() if name == "json" else pa.type_for_alias(name)


def _column_type(text: str) -> tuple[str, pa.DataType]:
    with contextlib.suppress(ValueError):
        column, name = text.split("=", 1)
        return column, _type(name)
    raise argparse.ArgumentTypeError(
        f"expected COLUMN=TYPE, with a type such as string, int32 or float32[128], not {text!r}"
    )


def _delimiter(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one ASCII character or `tab`, not {text!r}")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _timezone(name: str) -> str:
    try:
        pc.assume_timezone(pa.array([0], pa.timestamp("s")), name)
    except pa.ArrowException as error:
        raise argparse.ArgumentTypeError(f"there is no time zone {name!r}") from error
    return name


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="It is created if it does not exist")
    add("files", metavar="FILE", nargs="+", help="All go into one commit; - is standard input")
    add("--format", choices=_load.FORMATS, help="Default: by the ending of each file's name")
    add("--message", metavar="TEXT", help="Shown in the table's history")
    add(
        "--type",
        metavar="COLUMN=TYPE",
        type=_column_type,
        action="append",
        default=[],
        help="A column's type in a new table; may be repeated",
    )
    add(
        "--skip-column",
        metavar="NAME",
        action="append",
        default=[],
        help="Leave this column out; may be repeated",
    )
    _remote.add_arguments(parser)

    add = parser.add_argument_group("CSV and JSON lines").add_argument
    add("--encoding", metavar="NAME", type=_encoding, default="utf-8", help="Default: utf-8")
    add("--skip-rows", metavar="N", type=_count, default=0, help="Pass over the first N lines")
    add("--delimiter", metavar="MARK", type=_delimiter, help="Default: as in the header")
    add("--decimal-point", metavar="MARK", choices=[".", ","], help="A point, or a comma")
    add("--thousands", metavar="MARK", choices=[*".,' "], help="What separates thousands")
    add(
        "--date-format",
        metavar="FORMAT",
        action="append",
        default=[],
        help="As for strptime, such as %%d/%%m/%%Y; may be repeated",
    )
    add(
        "--timezone",
        metavar="ZONE",
        type=_timezone,
        help="Of the times that have none, such as Europe/Paris",
    )
    add(
        "--null",
        metavar="TEXT",
        action="append",
        default=[],
        help="Stands for a missing value; may be repeated",
    )


def _options(arguments: argparse.Namespace) -> Options:
    if arguments.thousands == (arguments.decimal_point or "."):
        raise InvalidInputError("--thousands and --decimal-point must be different marks")
    return Options(
        format=arguments.format,
        encoding=arguments.encoding,
        delimiter=arguments.delimiter,
        skip_rows=arguments.skip_rows,
        skip_columns=arguments.skip_column,
        types=dict(arguments.type),
        notation=Notation(
            decimal_point=arguments.decimal_point,
            thousands=arguments.thousands,
            date_formats=tuple(arguments.date_format),
            timezone=arguments.timezone,
            nulls=tuple(arguments.null),
        ),
    )


def _append(table: Table, files: list[str], options: Options, how: CommitOptions) -> None:
    head = table._current()
    schema = head.file_schema(head.schema, respell=False)
    for name, kind in options.types.items():
        if name not in schema.names or head.schema.field(name).type != kind:
            raise InvalidInputError(f'--type is for a new table, and "{name}" is not a {kind} here')
    with _load.open_files(files, schema, options) as source:
        if source.rows == 0:
            print(f"There are no rows to add to {table.name}.")
            return
        done = table.append(source, **how)
    print(f"Added {done.rows_inserted:,} rows to {table.name}, in version {done.version}.")


def _ingest(arguments: argparse.Namespace) -> None:
    options = _options(arguments)
    how = CommitOptions(message=arguments.message) if arguments.message else CommitOptions()
    with _remote.connection(arguments) as connection:
        try:
            table = connection.open_table(arguments.table)
        except NotFoundError:
            table = None
        if table is not None:
            _append(table, arguments.files, options, how)
            return
        with _load.open_files(arguments.files, None, options) as source:
            connection.create_table(arguments.table, source, message=arguments.message)
        print(f"Created {arguments.table} with {source.rows:,} rows:")
        for field in source.schema:
            print(f"  {field.name}: {field.type}")


def run(arguments: argparse.Namespace) -> int:
    try:
        _ingest(arguments)
    except KeyboardInterrupt:
        print("lance-commit: interrupted; the table has all of the rows or none", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0
