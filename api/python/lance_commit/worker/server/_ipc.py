"""Reads Arrow IPC from a client, in bounded memory.

pyarrow unpacks a compressed batch whole, to any size that the batch claims, and LanceDB sends a
table of 2 GB as one such batch. So the messages' headers are read here first. They give the
unpacked size, and a stream with a large batch is unpacked to a file, which is read in slices."""

import struct
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from ...errors import InvalidInputError
from ...writing._sources import Source
from ._bodies import Body
from ._refusals import RefusalError

SLICE_BYTES = 8 << 20

_FILE_MAGIC = b"ARROW1"
_CONTINUATION = b"\xff" * 4
_UNPACKED_IN_MEMORY_BYTES = 32 << 20
_NOT_COMPRESSED = -1  # in place of the unpacked size with which a buffer starts
_CODECS = ("lz4", "zstd")
_READING = pa.ipc.IpcReadOptions(use_threads=False)
# From Arrow's Message.fbs and File.fbs: the kinds of header, and the positions of fields.
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_MESSAGE_KIND, _MESSAGE_HEADER, _MESSAGE_BODY_LENGTH = 1, 2, 3
_DICTIONARY_DATA = 1
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_BATCH_NODES, _BATCH_BUFFERS, _BATCH_COMPRESSION = 1, 2, 3


def _number(data: memoryview, form: str, at: int) -> int:
    if at < 0:
        raise struct.error("an offset is negative")
    return int(struct.unpack_from(f"<{form}", data, at)[0])


def _field(header: memoryview, table: int, position: int) -> int | None:
    """Where a field of a FlatBuffers table is, unless it is left out."""
    slots, slot = table - _number(header, "i", table), 4 + 2 * position
    offset = _number(header, "H", slots + slot) if slot < _number(header, "H", slots) else 0
    return table + offset if offset else None


def _scalar(header: memoryview, table: int, position: int, form: str) -> int:
    at = _field(header, table, position)
    return 0 if at is None else _number(header, form, at)


def _child(header: memoryview, table: int, position: int) -> int | None:
    at = _field(header, table, position)
    return None if at is None else at + _number(header, "I", at)


def _pairs(header: memoryview, vector: int | None) -> list[tuple[int, int]]:
    if vector is None:
        return []
    end = vector + 4 + 16 * _number(header, "I", vector)
    return list(struct.iter_unpack("<QQ", header[vector + 4 : end]))


@dataclass
class _Message:
    header: memoryview
    body: memoryview
    body_length_at: int | None
    values: int = 0  # in its longest array; nulls take no bytes, however many they are
    codec: str | None = None
    buffers_at: int = 0

    def buffers(self) -> Iterator[tuple[int, memoryview]]:
        """Of a compressed message: the size that each claims, and its bytes."""
        for offset, length in _pairs(self.header, self.buffers_at):
            data = self.body[offset : offset + length]
            yield _number(data, "q", 0) if length else _NOT_COMPRESSED, data[8:]

    def unpacked_bytes(self) -> int:
        if self.codec is None:
            return len(self.body)
        return sum(len(data) if size < 0 else size for size, data in self.buffers())


def _message(header: memoryview, rest: memoryview) -> _Message:
    root = _number(header, "I", 0)
    length = _scalar(header, root, _MESSAGE_BODY_LENGTH, "Q")
    if length > len(rest):
        raise struct.error("it ends in the middle of a batch")
    message = _Message(header, rest[:length], _field(header, root, _MESSAGE_BODY_LENGTH))
    kind, batch = _scalar(header, root, _MESSAGE_KIND, "B"), _child(header, root, _MESSAGE_HEADER)
    if batch is not None and kind == _DICTIONARY_BATCH:
        batch = _child(header, batch, _DICTIONARY_DATA)
    if batch is not None and kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
        nodes = _pairs(header, _child(header, batch, _BATCH_NODES))
        message.values = max((count for count, _ in nodes), default=0)
        buffers = _child(header, batch, _BATCH_BUFFERS)
        if buffers and length and (compression := _child(header, batch, _BATCH_COMPRESSION)):
            message.codec, message.buffers_at = (
                _CODECS[_scalar(header, compression, 0, "B")],
                buffers,
            )
    return message


def _next_message(rest: memoryview) -> tuple[_Message | None, memoryview]:
    """None at the end of a stream; and what follows."""
    rest = rest[4:] if rest[:4] == _CONTINUATION else rest
    length, rest = _number(rest, "I", 0), rest[4:]
    if length == 0:
        return None, rest
    message = _message(rest[:length], rest[length:])
    return message, rest[length + len(message.body) :]


def _stream_messages(rest: memoryview) -> Iterator[_Message]:
    while rest:
        message, rest = _next_message(rest)
        if message is not None:
            yield message
        elif rest:
            raise struct.error("more bytes follow the end of the stream")


def _file_messages(file: memoryview) -> Iterator[_Message]:
    """The dictionaries and the batches that its footer lists."""
    end = len(file) - len(_FILE_MAGIC) - 4
    footer = file[end - _number(file, "I", end) : end]
    for position in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        blocks = _child(footer, _number(footer, "I", 0), position)
        for at in range(_number(footer, "I", blocks)) if blocks else ():
            offset = _number(footer, "Q", (blocks or 0) + 4 + 24 * at)
            if (message := _next_message(file[offset:])[0]) is not None:
                yield message


def _is_file(body: Body) -> bool:
    return body.content[: len(_FILE_MAGIC)] == _FILE_MAGIC


def _messages(body: Body) -> Iterator[_Message]:
    for message in (_file_messages if _is_file(body) else _stream_messages)(
        memoryview(body.content)
    ):
        yield message
        body.release_pages()


def _copy(data: memoryview, codec: str | None, size: int, body: Body, file: IO[bytes]) -> None:
    source = pa.BufferReader(data)
    stream = pa.CompressedInputStream(source, codec) if codec else source
    while size > 0:
        if not (part := stream.read_buffer(min(size, SLICE_BYTES))):
            raise struct.error("a buffer is shorter than it claims")
        size -= file.write(part)
        body.release_pages()


def _write_unpacked(message: _Message, body: Body, file: IO[bytes]) -> None:
    header = bytearray(message.header)
    buffers = list(message.buffers()) if message.codec and message.body_length_at else []
    sizes, end = [len(data) if size < 0 else size for size, data in buffers], 0
    for at, size in enumerate(sizes):
        struct.pack_into("<QQ", header, message.buffers_at + 4 + 16 * at, end, 8 + size)
        end += 8 + size + -size % 8
    if buffers:
        struct.pack_into("<Q", header, message.body_length_at or 0, end)
    file.write(_CONTINUATION + struct.pack("<I", len(header)) + header)
    if not buffers:
        _copy(message.body, None, len(message.body), body, file)
    for (claimed, data), size in zip(buffers, sizes, strict=True):
        file.write(struct.pack("<q", _NOT_COMPRESSED))
        _copy(data, None if claimed < 0 else message.codec, size, body, file)
        file.write(bytes(-size % 8))


def _slices(batch: pa.RecordBatch, size: int, body: Body) -> Iterator[pa.RecordBatch]:
    """Checked, since Lance trusts offsets and text, and copied out of the file."""
    if size <= SLICE_BYTES:
        batch.validate(full=True)
        yield batch
        return
    batch.validate()
    # Checking a slice of any other column would go through all its children each time.
    flat = [not c.type.num_fields and not pa.types.is_dictionary(c.type) for c in batch.columns]
    batch.select([i for i, is_flat in enumerate(flat) if not is_flat]).validate(full=True)
    rows = max(1, batch.num_rows * SLICE_BYTES // size)
    for start in range(0, batch.num_rows, rows):
        part = batch.slice(start, rows)
        part.select([i for i, is_flat in enumerate(flat) if is_flat]).validate(full=True)
        yield pa.concat_batches([part])
        body.release_pages()


def _malformed(error: Exception) -> InvalidInputError:
    return InvalidInputError(f"the body is not valid Arrow IPC: {error}")


class ArrowRows:
    """A stream or a file."""

    def __init__(self, body: Body, limit: int) -> None:
        self._body = body
        self.size, largest = 0, 0
        try:
            for message in _messages(body):
                size = message.unpacked_bytes()
                self.size += max(size, message.values // 8)
                largest = max(largest, size if message.codec else 0)
        except (struct.error, IndexError) as error:
            raise _malformed(error) from error
        if self.size > limit:
            raise RefusalError(
                "too_large", f"unpacked, the body is over the limit of {limit:,} bytes"
            )
        self._is_to_unpack = largest > _UNPACKED_IN_MEMORY_BYTES

    def _read(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        content = pa.py_buffer(self._body.content)
        if not _is_file(self._body):
            stream = pa.ipc.open_stream(content, options=_READING)
            return stream.schema, stream
        file = pa.ipc.open_file(content, options=_READING)
        return file.schema, map(file.get_batch, range(file.num_record_batches))

    def _unpack(self) -> None:
        with tempfile.TemporaryFile() as file:
            if _is_file(self._body):
                file.write(self._read()[0].serialize())
            for message in _messages(self._body):
                _write_unpacked(message, self._body, file)
            self._body, self._is_to_unpack = Body.in_file(file), False

    def open(self) -> Source:
        try:
            if self._is_to_unpack:
                self._unpack()
            schema, batches = self._read()
        except (pa.ArrowException, OSError, struct.error) as error:
            if getattr(error, "errno", None):  # the disk's, and not Arrow's
                raise
            raise _malformed(error) from error
        return Source(schema, self._checked(batches, self._body))

    @staticmethod
    def _checked(batches: Iterator[pa.RecordBatch], body: Body) -> Iterator[pa.RecordBatch]:
        try:
            for batch in batches:
                yield from _slices(batch, batch.get_total_buffer_size(), body)
                body.release_pages()
        except (pa.ArrowException, OSError) as error:
            raise _malformed(error) from error
