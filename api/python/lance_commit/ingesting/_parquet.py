"""Parquet, whose footer has the columns and the number of rows."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ._file import Chunk, InputFile

_BATCH_BYTES = 16 << 20
_BATCH_ROWS_MAX = 65536


class ParquetFile(InputFile):
    def _open(self) -> pq.ParquetFile:
        # With a buffer, Arrow does not read a whole row group at once.
        return pq.ParquetFile(
            pa.OSFile(self.path),
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def survey(self) -> Iterator[int]:
        with self._open() as file:
            # pandas saves a frame's unnamed index under such a name.
            left_out = {*self.options.skip_columns, "__index_level_0__"}
            self.schema = pa.schema(f for f in file.schema_arrow if f.name not in left_out)
            for name in self.schema.names:
                if self.schema.names.count(name) > 1:
                    raise self.fault(f'two columns are called "{name}"')
            yield file.metadata.num_rows

    def chunks(self) -> Iterator[Chunk]:
        first = 1
        with self._open() as file:
            for at in range(file.num_row_groups):
                group = file.metadata.row_group(at)
                rows = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                for batch in file.iter_batches(min(max(rows, 1), _BATCH_ROWS_MAX), [at]):
                    yield Chunk(
                        batch.select(self.schema.names), range(first, first + batch.num_rows)
                    )
                    first += batch.num_rows
