"""Receives a body of rows. A large one goes to a temporary file, and no work starts before it is
complete: a slow client then holds no thread, and an upload that breaks off commits nothing."""

import asyncio
import contextlib
import hashlib
import mmap
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import IO, Self

from ._call import Call, chunks

_IN_MEMORY_BYTES = 1 << 20


@dataclass(frozen=True)
class Body:
    """Its file has no name, and goes with the last reference to `content`."""

    content: bytes | mmap.mmap

    @classmethod
    def in_file(cls, file: IO[bytes]) -> Self:
        file.flush()
        return cls(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    @property
    def in_memory(self) -> bool:
        return isinstance(self.content, bytes)

    def release_pages(self) -> None:
        """What has been read of a mapped file would count as this process's memory."""
        if isinstance(self.content, mmap.mmap):
            self.content.madvise(mmap.MADV_DONTNEED)


async def receive(
    call: Call, hashed: bool, authorise: Callable[[], Awaitable[object]]
) -> tuple[Body, bytes]:
    """The body and, if it is `hashed`, its digest. `authorise` runs before the disk is used."""
    digest, held = hashlib.sha256(), bytearray()
    file: IO[bytes] | None = None

    def store() -> None:
        if hashed:
            digest.update(held)
        if file is not None:
            file.write(held)
            held.clear()

    with contextlib.ExitStack() as files:
        async for chunk in chunks(call.request, call.options.max_body, call.options):
            held.extend(chunk)
            if len(held) > _IN_MEMORY_BYTES:
                if file is None:
                    await authorise()
                    file = files.enter_context(tempfile.TemporaryFile())
                await asyncio.to_thread(store)
        store()
        return Body(bytes(held)) if file is None else Body.in_file(file), digest.digest()
