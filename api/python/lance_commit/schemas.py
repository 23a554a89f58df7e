"""Turns a schema that is kept in code into the file that `lance-commitd plan` and `apply` read.

python -m lance_commit.schemas app.models:Event > schemas/team/events.schema.json
python -m lance_commit.schemas sample.parquet --rename text=body
"""

import argparse
import json
import os
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from .errors import CommitdError, InvalidInputError
from .filters import _sqltext
from .protocol import _schema
from .protocol._http import Json

__all__ = ["Model", "Source", "definition", "write"]


class Model(Protocol):
    """A subclass of `lancedb.pydantic.LanceModel`."""

    def to_arrow_schema(self) -> pa.Schema: ...


Source: TypeAlias = pa.Schema | Model | str | os.PathLike[str]


def _forget_field_ids(nodes: Sequence[Json]) -> None:
    for node in nodes:
        node.get("metadata", {}).pop("PARQUET:field_id", None)
        if node.get("metadata") == {}:
            del node["metadata"]
        _forget_field_ids(node.get("children", []))


def _from_parquet(path: str | os.PathLike[str]) -> Json:
    """Without what describes the file rather than the table, such as pandas' notes."""
    try:
        with open(path, "rb") as file:
            schema = pq.read_schema(file)
    except (OSError, pa.ArrowInvalid) as error:
        raise InvalidInputError(f"cannot read {os.fspath(path)} as Parquet: {error}") from error
    found = _schema.to_json(schema.remove_metadata())
    _forget_field_ids(found["fields"])
    return found


def _to_json(source: Source) -> Json:
    if isinstance(source, str | os.PathLike):
        return _from_parquet(source)
    schema = source.to_arrow_schema() if hasattr(source, "to_arrow_schema") else source
    if not isinstance(schema, pa.Schema):
        raise InvalidInputError(
            "expected a pyarrow schema, a LanceDB model or the path of a Parquet file, "
            f"found {source!r:.100}"
        )
    return _schema.to_json(schema)


def definition(source: Source, *, rename: Mapping[str, str] | None = None, **create: Any) -> Json:
    """The definition of a table with the schema of `source`.

    `rename` goes from a field's old path to the new name that it has in `source`. The other
    arguments are keys of a create, such as `data_storage_version` or `config`.
    """
    schema = _to_json(source)
    if not schema["metadata"]:
        del schema["metadata"]  # an empty one would ask for the table's to be removed
    renamed: dict[tuple[str, ...], str] = {}
    olds = {tuple(_sqltext.split_path(old)): new for old, new in (rename or {}).items()}
    for old, new in sorted(olds.items()):
        parents = [renamed.get(old[: depth + 1], old[depth]) for depth in range(len(old) - 1)]
        _schema.require(schema, _schema.spell([*parents, new]))[-1]["renamed_from"] = old[-1]
        renamed[old] = new
    return {"schema": schema, **create}


def _dumps(content: Json) -> str:
    return json.dumps(content, indent=2) + "\n"


def write(folder: str | os.PathLike[str], table: str, source: Source, **options: Any) -> Path:
    """Writes the `definition` of the table with that id into `folder`, and gives its path."""
    *namespaces, name = parts = table.split("$")
    if any(not part or part.startswith(".") or "/" in part or "\\" in part for part in parts):
        raise InvalidInputError(f'"{table}" is not the id of a table, such as team$events')
    text = _dumps(definition(source, **options))
    path = Path(folder, *namespaces, f"{name}.schema.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m lance_commit.schemas", description="Prints a table's definition."
    )
    parser.add_argument("source", help="a Parquet file, or MODULE:NAME of a schema or a model")
    parser.add_argument("--rename", action="append", default=[], metavar="OLD=NEW")
    given = parser.parse_args()
    if not all("=" in pair for pair in given.rename):
        parser.error("--rename takes OLD=NEW")
    try:
        is_file = ":" not in given.source or Path(given.source).exists()
        source = given.source if is_file else pkgutil.resolve_name(given.source)
        rename = dict(pair.split("=", 1) for pair in given.rename)
        sys.stdout.write(_dumps(definition(source, rename=rename)))
    except (CommitdError, ImportError, AttributeError, ValueError) as error:
        parser.exit(2, f"{given.source}: {error}\n")


if __name__ == "__main__":
    _main()
