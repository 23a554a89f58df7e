"""SQL through DataFusion. Each `is_assigned(field)` becomes a column that `*` leaves out."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as pds

from ..arrow import _types
from ..errors import InvalidInputError, UnsupportedError
from ..filters import _sqltext
from ..protocol import _schema
from . import _selection
from ._scanner import Scanner
from ._selection import Filter
from ._version import Version


def _scanner(version: Version, *arguments: Any, **options: Any) -> Scanner:
    """DataFusion joins batches, whose dictionaries together may outgrow narrow keys."""
    scanner = Scanner(version, *arguments, **options)
    scanner.projected_schema = _types.map_types(scanner.projected_schema, _types.with_wide_keys)
    return scanner


class _Fragment:
    """DataFusion scans a dataset by its fragments; one for the whole table keeps its order."""

    def __init__(self, dataset: "_Dataset") -> None:
        self._dataset = dataset

    def scanner(self, schema: pa.Schema, **options: Any) -> Scanner:
        return self._dataset.scanner(**options)


class _Dataset(pds.Dataset):  # type: ignore[misc]
    """The part of pyarrow's interface through which DataFusion pushes columns and filters down."""

    def __init__(self, version: Version, assigned: Sequence[str]) -> None:
        self._version = version
        self.refused_a_filter = False
        self._schema = _scanner(version).projected_schema
        for name in assigned:
            self._schema = self._schema.append(pa.field(name, pa.bool_(), nullable=False))

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def get_fragments(self, filter: pc.Expression | None = None) -> list[_Fragment]:
        return [_Fragment(self)]

    def scanner(
        self,
        columns: Sequence[str] | None = None,
        filter: pc.Expression | None = None,
        batch_size: int | None = None,
    ) -> Scanner:
        names = self._schema.names if columns is None else columns
        condition: Filter | None = filter
        if filter is not None:
            condition = _selection.as_sql(self._version, filter) or filter
            if condition is filter and _selection.differs_in_arrow(self._version, filter):
                self.refused_a_filter = True
                raise UnsupportedError(f"Lance cannot evaluate {filter}")
        return _scanner(self._version, names, condition, batch_size=batch_size)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _identifier(text: str) -> str:
    return _sqltext.unquote(text) if text[0] in '"`' else text.lower()


def _bind(argument: str, tables: Mapping[str, Version], extra: dict[str, list[str]]) -> str:
    """The column that stands for a call. Adds it to `extra` for the tables that track the field."""
    names = list(map(_identifier, _sqltext.path_parts(argument)))
    refusal = InvalidInputError(f"is_assigned({argument}): no table has such a field")
    for alias, path in ((None, names), (names[0], names[1:])):
        column, found = _sqltext.call(_schema.spell(path)), False
        for name, version in tables.items():
            if not _schema.find(version.table_schema, _schema.spell(path)):
                continue
            try:
                version.count_assigned(column)
            except InvalidInputError as error:
                refusal = error
                continue
            found = True
            extra[name] += [] if column in extra[name] else [column]
        if found:
            return ".".join(_quoted(part) for part in (alias, column) if part)
    raise refusal


def _hide_from_stars(sql: str, extra: Mapping[str, list[str]]) -> str:
    from ..filters import _grammar

    found = _sqltext.tokens(sql)
    places = {token.start: at for at, token in enumerate(found)}
    for start, tables in sorted(_grammar.stars(sql) if "*" in sql else (), reverse=True):
        columns = {column for name in tables for column in extra.get(name, [])}
        if not (hidden := ", ".join(map(_quoted, sorted(columns)))):
            continue
        star, after, argument = found[places[start] :][:3]
        if after.text.lower() not in ("exclude", "except"):
            sql = f"{sql[: star.end]} EXCLUDE ({hidden}){sql[star.end :]}"
        elif argument.text == "(":
            sql = f"{sql[: argument.end]}{hidden}, {sql[argument.end :]}"
        else:
            sql = f"{sql[: after.end]} ({hidden}, {argument.text}){sql[argument.end :]}"
    return sql


def query(sql: str, tables: Mapping[str, Version]) -> pa.RecordBatchReader:
    try:
        import datafusion
    except ImportError as error:
        raise UnsupportedError("SQL needs DataFusion: install lance-commit[sql]") from error

    extra: dict[str, list[str]] = {name: [] for name in tables}
    columns = {argument: _bind(argument, tables, extra) for argument in _sqltext.called_fields(sql)}
    if columns:
        sql = _hide_from_stars(_sqltext.replace_calls(sql, columns.__getitem__), extra)
    context = datafusion.SessionContext()
    datasets = {name: _Dataset(version, extra[name]) for name, version in tables.items()}
    for name, dataset in datasets.items():
        context.register_table(_quoted(name), dataset)
    # COPY and the like would write to storage around the daemon.
    read_only = datafusion.SQLOptions().with_allow_ddl(False).with_allow_dml(False)

    def run() -> pa.RecordBatchReader:
        try:
            frame = context.sql_with_options(sql, read_only)
        except Exception as error:  # DataFusion has no class of its own
            raise InvalidInputError(str(error)) from error
        return pa.RecordBatchReader.from_stream(frame)

    try:
        return run()
    except Exception:
        if not any(dataset.refused_a_filter for dataset in datasets.values()):
            raise
    context.remove_optimizer_rule("push_down_filter")
    return run()
