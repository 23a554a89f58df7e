"""SQL through DataFusion. Each `is_assigned(field)` becomes a column that `*` leaves out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as pds

from ..errors import InvalidInputError, UnsupportedError
from ..filters import _sqltext
from ..filters._sqltext import Token
from ..protocol import _schema
from . import _selection
from ._scanner import Scanner
from ._selection import Filter
from ._version import Version

_BEFORE_STAR = {"select", "distinct", "all", ",", ".", ")"}
_AFTER_STAR = {",", "from", "exclude", "except", "replace"}
_ENDS_FROM = {"where", "group", "having", "order", "limit", "window", "qualify", "select"}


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
        self._schema = Scanner(version).projected_schema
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
        return Scanner(self._version, names, condition, batch_size=batch_size)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _identifier(token: Token) -> str:
    return _sqltext.unquote(token.text) if token.text[0] in '"`' else token.word


def _bind(argument: str, tables: Mapping[str, Version], extra: dict[str, list[str]]) -> str:
    """The column that stands for a call. Adds it to `extra` for the tables that track the field."""
    names = [_identifier(token) for token in _sqltext.tokens(argument)[::2]]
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


def _tables_under(star: int, found: Sequence[Token]) -> Iterator[str]:
    """The names in the FROM clause that the `*` at that position expands."""
    clause = list(_sqltext.at_top_level(found[star:]))
    words = [token.word for token in clause]
    alias = _identifier(found[star - 2]) if found[star - 1].text == "." else None
    for at in range(words.index("from") if "from" in words else len(words), len(words) - 1):
        if words[at] in _ENDS_FROM:
            return
        aliases = [_identifier(token) for token in clause[at + 1 : at + 4] if token.word != "as"]
        # After a subquery, which was skipped, comes its alias and not a table.
        direct = found[found.index(clause[at]) + 1] is clause[at + 1]
        if words[at] in ("from", "join", ",") and direct and alias in (None, *aliases[:2]):
            yield aliases[0]


def _hide_from_stars(sql: str, extra: Mapping[str, list[str]]) -> str:
    found = _sqltext.tokens(sql)
    for at in reversed(range(1, len(found) - 2)):
        before, star, after, argument = found[at - 1 : at + 3]
        if star.text != "*" or before.word not in _BEFORE_STAR or after.word not in _AFTER_STAR:
            continue
        columns = {column for name in _tables_under(at, found) for column in extra.get(name, [])}
        if not (hidden := ", ".join(map(_quoted, sorted(columns)))):
            continue
        if after.word not in ("exclude", "except"):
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
