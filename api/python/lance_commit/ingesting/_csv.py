"""CSV. Arrow splits it into cells, which stay text until their column's type is known."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..arrow import _scalars
from . import _text
from ._file import Chunk, InputFile

ROW_BYTES_MAX = 4 << 20
_DELIMITERS = ",;\t|"
_TITLE_ADVICE = "if lines such as a title come before the header, give --skip-rows"


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.casefold())


class CsvFile(InputFile):
    """Rows are numbered as a spreadsheet shows them, so the header is usually row 1."""

    advice = f"the first row must name the columns, and {_TITLE_ADVICE}"
    guesses: Mapping[str, _text.Guess]
    """For the columns that are not known. Set by the caller, as all files share them."""

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(
            pa.input_stream(self.path), self.options.encoding, newline=""
        ) as text:
            yield text.readline(ROW_BYTES_MAX).removeprefix("\ufeff")
            yield from iter(functools.partial(text.readline, ROW_BYTES_MAX), "")

    def _read_header(self) -> None:
        self._skipped, self._delimiter = self.options.skip_rows, self.options.delimiter or ""
        lines = itertools.islice(self._lines(), self._skipped, None)
        for line in lines:
            if hint := re.fullmatch(r"sep=(.)\s*", line):  # Excel's
                self._delimiter = self._delimiter or hint[1]
            elif line.strip(_DELIMITERS + '" \r\n'):
                break
            self._skipped += 1
        else:
            raise self.fault("it is empty; a CSV file starts with the names of its columns")
        if "\0" in line:
            raise self.fault("it has zero bytes; if it is UTF-16, give --encoding utf-16")
        self._delimiter = self._delimiter or max(_DELIMITERS, key=re.sub('".*?"', "", line).count)
        header = csv.reader(itertools.chain([line], lines), delimiter=self._delimiter)
        self._header = next(header)
        self._names = [self._known_name(cell.strip()) for cell in self._header]
        for name in self._names:
            if name and name not in self.options.skip_columns and self._names.count(name) > 1:
                raise self.fault(f'two columns are called "{name}"; {self.advice}')

    def _known_name(self, name: str) -> str:
        if name in self.known.names or name in self.options.skip_columns:
            return name
        alike = [each for each in self.known.names if _loosely(each) == _loosely(name)]
        return alike[0] if len(alike) == 1 else name

    def _cells(self, blank: list[int]) -> Iterator[pa.RecordBatch]:
        """Arrow drops a line of nothing but spaces, and its number goes into `blank` first."""

        def judge(row: pa.csv.InvalidRow) -> str:
            if row.text.strip():
                return "error"
            blank.append(row.number)
            return "skip"

        positions = [str(at) for at in range(len(self._names))]
        reading = pa.csv.ReadOptions(
            use_threads=False,  # or Arrow's errors have no row
            block_size=ROW_BYTES_MAX,
            column_names=positions,
            skip_rows=self._skipped,
            encoding=self.options.encoding,
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self._delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=judge,
        )
        converting = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(positions, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        try:
            with pa.input_stream(self.path) as stream:
                yield from pa.csv.open_csv(stream, reading, parsing, converting)
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):
                raise self.fault("a row is over 4 MiB, or a quote is never closed") from error
            if found := re.search(r"column #(\d+): Row #(\d+).*invalid UTF8", str(error)):
                cause = "it is not UTF-8; give --encoding, such as cp1252"
                raise self.fault(cause, int(found[2]), self._names[int(found[1])]) from error
            if found := re.search(
                r"(?s)Row #(\d+): Expected (\d+) columns, got (\d+): (.*)", str(error)
            ):
                row, expected, count, text = found.groups()
                cause = f"{text!r} has {count} values, and the header has {expected}; values are "
                cause += f"separated by {self._delimiter!r} unless you give --delimiter, and "
                raise self.fault(cause + _TITLE_ADVICE, int(row)) from error
            raise

    def chunks(self) -> Iterator[Chunk]:
        blank: list[int] = []
        count = 0
        for cells in self._cells(blank):
            numbers = np.arange(count, count + cells.num_rows) + self._skipped + 1
            count += cells.num_rows
            gaps = np.array(blank, np.int64)
            numbers += np.searchsorted(gaps - np.arange(len(gaps)), numbers, side="right")
            filled = [pc.not_equal(column, "").fill_null(False) for column in cells.columns]
            # A spreadsheet saves its empty rows too. With one column, "" is a value.
            is_kept = functools.reduce(pc.or_, filled if filled[1:] else [cells[0].is_valid()])
            kept = is_kept.to_numpy(zero_copy_only=False) & (numbers > self._skipped + 1)
            batch, rows = cells.filter(kept), numbers[kept].tolist()
            self._refuse_headers(batch, rows)
            columns = {}
            for at, (name, column) in enumerate(zip(self._names, batch.columns, strict=True)):
                if name in self.options.skip_columns:
                    continue
                if name:
                    is_spaced = at > 0 and all(cell[:1] == " " for cell in self._header[1:])
                    columns[name] = self._unspaced(column, name, rows) if is_spaced else column
                elif (row := pc.not_equal(column, "").index(True).as_py()) >= 0:
                    cause = f"column {at + 1} has a value but no name; --skip-column '' leaves it "
                    raise self.fault(f"{cause}out, and {_TITLE_ADVICE}", rows[row])
            yield Chunk(pa.record_batch(columns), rows)

    def _unspaced(self, column: pa.Array, name: str, numbers: list[int]) -> pa.Array:
        """For a file that was typed with a space after each separator, as its header shows."""
        if (row := pc.match_substring_regex(column, '^ +"').index(True).as_py()) >= 0:
            raise self.fault("remove the space before the opening quote", numbers[row], name)
        return pc.if_else(pc.utf8_is_space(column), None, pc.utf8_ltrim(column, " "))

    def _refuse_headers(self, batch: pa.RecordBatch, numbers: list[int]) -> None:
        if batch.num_columns > 1:
            pairs = zip(batch.columns, self._header, strict=True)
            same = [pc.equal(column, name) for column, name in pairs if name]
            if (row := functools.reduce(pc.and_, same).index(True).as_py()) >= 0:
                raise self.fault("it repeats the header; give each file by itself", numbers[row])

    def _check_quotes(self) -> None:
        """After a stray quote Arrow takes all the following rows for one value."""
        lines = itertools.islice(self._lines(), self._skipped, None)
        row = self._skipped + 1
        try:
            for _ in csv.reader(lines, delimiter=self._delimiter, strict=True):
                row += 1
        except csv.Error as error:
            raise self.fault(
                f"a quote is not closed where its value ends ({error})", row
            ) from error

    def survey(self) -> Iterator[int]:
        csv.field_size_limit(ROW_BYTES_MAX)
        self._read_header()
        names = [name for name in self._names if name and name not in self.options.skip_columns]
        self.schema = pa.schema((name, pa.string()) for name in names)
        has_line_breaks = False
        # Where semicolons separate the values, a point often separates thousands.
        is_doubted = self._delimiter == ";" and self.notation.decimal_point is None
        doubted: dict[str, bool] = {}
        for chunk in self.chunks():
            for name, column in zip(names, chunk.batch.columns, strict=True):
                has_line_breaks |= pc.match_substring_regex(column, r"[\r\n]").true_count > 0
                if name not in self.known.names:
                    self.guesses[name].see(column, self.name, chunk.numbers)
                elif _scalars.family(self.known.field(name).type) != "number":
                    continue
                if is_doubted and (doubt := _text.may_be_thousands(column)) is not None:
                    doubted[name] = doubt and doubted.get(name, True)
            yield chunk.batch.num_rows
        if has_line_breaks:
            self._check_quotes()
        for name in filter(doubted.get, doubted):
            cause = "a number such as 1.234 may be over a thousand in a file with semicolons; give "
            raise self.fault(
                cause + "--decimal-point . or --decimal-point , --thousands .", None, name
            )
