"""Turns several files into one stream of rows in a table's types."""

import collections
import contextlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ..arrow import _convert, _extensions, _scalars, _types
from ..errors import CommitdError, InvalidInputError
from ..writing import _inputs, _sources, _storable
from ..writing._sources import Source
from . import _text
from ._csv import CsvFile
from ._file import Chunk, InputFile, Options, widened
from ._json_lines import JsonLinesFile
from ._parquet import ParquetFile

FORMATS: dict[str, type[InputFile]] = {
    "csv": CsvFile,
    "jsonl": JsonLinesFile,
    "parquet": ParquetFile,
}
_BY_ENDING = {"tsv": "csv", "ndjson": "jsonl", "json": "jsonl", "pq": "parquet"}


def _reader(name: str, options: Options) -> type[InputFile]:
    ending = re.sub(r"\.(gz|bz2|zst|lz4)$", "", name).rpartition(".")[2].lower()
    found = FORMATS.get(options.format or _BY_ENDING.get(ending, ending))
    if found is None:
        raise InvalidInputError(
            f"{name}: its name does not end in .parquet, .csv or .jsonl; "
            "if it is one of those, give --format"
        )
    return found


@contextlib.contextmanager
def _rereadable(name: str) -> Iterator[str]:
    """A pipe can be read only once, so it goes into a temporary file."""
    if name != "-" and stat.S_ISREG(os.stat(name).st_mode):
        yield name
        return
    with tempfile.NamedTemporaryFile(prefix="lance-commit-") as copy:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield copy.name


@contextlib.contextmanager
def _blaming(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except CommitdError:
        raise
    except UnicodeError as error:
        advice = "give --encoding, such as cp1252 or utf-16"
        raise InvalidInputError(f"{name}: it is not {encoding} text; {advice}") from error
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InvalidInputError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _survey(files: list[InputFile], is_new: bool) -> None:
    with _inputs.progress("reading", None) as advance:
        for file in files:
            with _blaming(file.name, file.options.encoding):
                for rows in file.survey():
                    file.rows += rows
                    advance(rows)
                    if not is_new:
                        _require_known(file)
            if file.rows and not file.schema.names:
                raise file.fault("it has no columns")


def _require_known(file: InputFile) -> None:
    for name in file.schema.names:
        if name not in file.known.names:
            cause = f'the table has no column "{name}", only {", ".join(file.known.names)}; '
            cause += f"--skip-column leaves one out; {file.advice}"
            raise file.fault(cause.removesuffix("; "))


def _require_same_columns(files: list[InputFile]) -> None:
    """A file of JSON lines shows only the keys that its rows happen to have."""
    fixed = [file for file in files if not isinstance(file, JsonLinesFile)]
    for file in fixed:
        for other in files:
            for name in set(other.schema.names) - set(file.schema.names):
                cause = (
                    f'it lacks the column "{name}", which {other.name} has; load them separately'
                )
                raise file.fault(cause)


def _target(own: pa.Field, stored: pa.Field | None, is_typed: bool) -> pa.Field:
    """Text takes a column's extension. Values from Parquet keep theirs, for the daemon to judge."""
    if stored is None:  # a column of nulls alone could never hold a value
        return _types.map_field(
            own.with_nullable(True) if not is_typed else own,
            lambda f: f.with_type(pa.string()) if pa.types.is_null(f.type) else f,
        )
    taken = _sources.taking(own, stored)
    if is_typed and _extensions.identity(own) is None and _extensions.identity(taken) is not None:
        return pa.field(own.name, getattr(taken.type, "storage_type", taken.type), taken.nullable)
    return taken


def _schema(files: list[InputFile], guesses: dict[str, _text.Guess], known: pa.Schema) -> pa.Schema:
    schema = pa.schema([])
    for file in files:
        own = file.schema
        for at, name in enumerate(own.names if isinstance(file, CsvFile) else ()):
            try:
                kind = pa.null() if name in known.names else guesses[name].result(name)
            except ValueError as error:
                raise file.fault(error, None, name) from error
            own = own.set(at, pa.field(name, kind))
        with _blaming(file.name, file.options.encoding):
            schema = widened([schema, own], known)
    typed = {n for file in files if isinstance(file, ParquetFile) for n in file.schema.names}
    stored = {field.name: field for field in known}
    return pa.schema(_target(f, stored.get(f.name), f.name in typed) for f in schema)


def _require_meaning(own: pa.DataType, kind: pa.DataType) -> None:
    """Refuses casts that lose no value but guess what it means, such as the unit of a number."""
    is_number = _scalars.family(own) == "number"
    if is_number and pa.types.is_temporal(kind):
        raise ValueError(
            f"a number is not read as {kind}, as its unit is unknown; write it as text"
        )
    if (pa.types.is_boolean(own) and own != kind) or (
        pa.types.is_floating(own) and _scalars.family(kind) == "text"
    ):
        raise ValueError(f"it is a {own}, and the column has {kind}")
    inner = {child.name: child.type for child in _types.storage_children(kind)}
    for child in _types.storage_children(own):
        for name, target in inner.items():
            if name == child.name or not pa.types.is_struct(own):
                _require_meaning(child.type, target)


def _fitted(values: pa.Array, field: pa.Field, file: InputFile) -> pa.Array:
    if values.null_count < len(values) and values.type != field.type:
        _require_meaning(values.type, field.type)
    if _types.is_text(values.type) and not isinstance(file, ParquetFile):
        values = _text.parse(values, field, file.notation)
    values = _convert.array_as(values, field)
    _storable.check_input(pa.record_batch([values], pa.schema([field])), 0)
    return values


def _column(chunk: Chunk, field: pa.Field, file: InputFile) -> pa.Array:
    is_there = field.name in chunk.batch.schema.names
    values = chunk.batch[field.name] if is_there else pa.nulls(chunk.batch.num_rows)
    try:
        return _fitted(values, field, file)
    except ValueError as error:
        failure = error
    start = 0
    while len(values) > 1:  # halves the rows down to the first bad one
        half = len(values) // 2
        try:
            _fitted(values[:half], field, file)
            values, start = values[half:], start + half
        except ValueError:
            values = values[:half]
    try:
        _fitted(values, field, file)
    except ValueError as error:
        path = getattr(error, "field", None) or field.name
        cause = str(error).removeprefix(f'field "{path}"').removeprefix(", row 0").lstrip(": ")
        raise file.fault(cause, chunk.numbers[start], path) from error
    raise file.fault(failure, None, field.name) from failure


def _batches(files: list[InputFile], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for file in files:
        rows = 0
        with _blaming(file.name, file.options.encoding):
            for chunk in file.chunks():
                rows += chunk.batch.num_rows
                yield pa.record_batch([_column(chunk, field, file) for field in schema], schema)
        if rows != file.rows:
            raise file.fault("it changed while it was being read")


@contextlib.contextmanager
def open_files(names: Sequence[str], table: pa.Schema | None, options: Options) -> Iterator[Source]:
    """The files' rows for a table of that schema, or for a new one. A bad value shows when the
    stream reaches it."""
    known = pa.schema(options.types.items()) if table is None else table
    guesses = collections.defaultdict[str, _text.Guess](lambda: _text.Guess(options.notation))
    with contextlib.ExitStack() as cleanup:
        files: dict[str, InputFile] = {}
        for name in names:
            if os.path.realpath(name) in files:
                raise InvalidInputError(f"{name}: it is given twice, which would double its rows")
            with _blaming(name, options.encoding):
                path = cleanup.enter_context(_rereadable(name))
            file = files[os.path.realpath(name)] = _reader(name, options)(
                name, path, options, known
            )
            if isinstance(file, CsvFile):
                file.guesses = guesses
        every = list(files.values())
        _survey(every, table is None)
        _require_same_columns(every)
        schema = _schema(every, guesses, known)
        for name in options.types.keys() - set(schema.names):
            raise InvalidInputError(f'--type names "{name}", and no file has such a column')
        yield Source(schema, _batches(every, schema), sum(file.rows for file in every))
