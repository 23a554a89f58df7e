"""A query's batches as the bytes of a reply."""

import io
from collections.abc import Iterable, Iterator

import pyarrow as pa

from ...arrow import _convert, _types
from . import _json_rows
from ._call import Call

_MEDIA_TYPES = {
    "arrow": "application/vnd.apache.arrow.file",
    "stream": "application/vnd.apache.arrow.stream",
    "json": "application/json",
    "ndjson": "application/x-ndjson",
}
_JSON_ROWS = 1024  # that are Python objects at once


def format_of(call: Call) -> str:
    if "format" in call.request.query:
        return call.choice("format", *_MEDIA_TYPES)
    # The generated Namespace clients ask for JSON, meaning their errors, and expect Arrow.
    if call.request.headers.get("User-Agent", "").startswith("OpenAPI-Generator"):
        return "arrow"
    accepted = call.request.headers.get("Accept", "")
    return next((name for name, kind in _MEDIA_TYPES.items() if kind in accepted), "arrow")


def _without_dictionary(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _arrow(form: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    sink = io.BytesIO()
    with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(sink, schema) as writer:
        for batch in _convert.convert(batches, schema):
            writer.write_batch(batch)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def _json(form: str, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    opening = "[\n"
    for batch in batches:
        for start in range(0, batch.num_rows, _JSON_ROWS):
            lines = _json_rows.lines(batch.slice(start, _JSON_ROWS))
            text = "\n".join(lines) + "\n" if form == "ndjson" else opening + ",\n".join(lines)
            opening = ",\n"
            yield text.encode()
    if form == "json":
        yield b"[]\n" if opening == "[\n" else b"\n]\n"


def encode(
    form: str, from_lancedb: bool, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> tuple[str, Iterator[bytes]]:
    """The media type, and the parts of the body."""
    if form in ("json", "ndjson"):
        return _MEDIA_TYPES[form], _json(form, batches)
    if from_lancedb:  # it was given the schema without views, and takes a stream too
        schema = _types.map_types(schema, _types.without_view)
    if form == "arrow" and any(_types.holds(kind, pa.types.is_dictionary) for kind in schema.types):
        # A file has one dictionary for all its batches.
        if from_lancedb:
            form = "stream"
        else:
            schema = _types.map_types(schema, _without_dictionary)
    return _MEDIA_TYPES[form], _arrow(form, schema, batches)
