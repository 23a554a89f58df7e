"""What the readers of each format share."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from ..errors import InvalidInputError
from ._text import Notation


@dataclass(frozen=True)
class Options:
    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    skip_rows: int = 0
    skip_columns: Sequence[str] = ()
    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # for a new table
    notation: Notation = field(default_factory=Notation)


@dataclass(frozen=True)
class Chunk:
    """Rows as a file has them, and the number by which a person finds each one there."""

    batch: pa.RecordBatch
    numbers: Sequence[int]


def widened(schemas: Sequence[pa.Schema], known: pa.Schema) -> pa.Schema:
    """A schema that holds the values of all these. A known column is converted anyway, so its
    types need not agree."""
    fields: dict[str, pa.Field] = {}
    for own in (each for schema in schemas for each in schema):
        both = [pa.schema([fields.get(own.name, own)]), pa.schema([own])]
        try:
            fields[own.name] = pa.unify_schemas(both, promote_options="permissive").field(0)
        except pa.ArrowException as error:
            if own.name not in known.names or pa.types.is_nested(own.type):
                earlier = fields[own.name].type
                raise ValueError(f'"{own.name}" was {earlier}, and now is {own.type}') from error
    return pa.schema(fields.values())


class InputFile(abc.ABC):
    """A file is read twice. `survey` finds its columns and counts its rows, and `chunks` gives the
    values."""

    unit = "row"
    advice = ""  # for a file whose columns are not the table's

    def __init__(self, name: str, path: str, options: Options, known: pa.Schema) -> None:
        """`name` is for messages. `known` has the columns whose types are settled."""
        self.name, self.path, self.options, self.known = name, path, options, known
        self.notation = options.notation
        self.schema = pa.schema([])
        self.rows = 0

    @abc.abstractmethod
    def survey(self) -> Iterator[int]:
        """Sets `schema`, and yields numbers of rows as it goes."""

    @abc.abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    def fault(self, cause: object, row: int | None = None, column: str = "") -> InvalidInputError:
        place = [self.name]
        place += [f"{self.unit} {row}"] if row is not None else []
        place += [f'column "{column}"'] if column else []
        return InvalidInputError(f"{', '.join(place)}: {cause}", {"row": row, "field": column})
