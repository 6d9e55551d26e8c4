"""Reads large text tables by column, in blocks, so that millions of lines take seconds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from scubm_cli import limits
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.text import GROUPED_INTEGER_PATTERN, check_id, open_table, parse_number, quote_text

_LINE_END = "\0"  # A sentinel field. `iter_text_blocks` rejects text that contains it.


class TableReader:
    """One pass over the table at `path`. `is_header` recognises a header, and `line_format` describes a valid line."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool], line_format: str) -> None:
        self.path = path
        self.line_format = line_format
        self.dialect, self._text_blocks = open_table(path, is_header)
        self._line_number_blocks: list[range | np.ndarray] = []

    def iter_column_blocks(self) -> Iterator[list[list[str]]]:
        """Yield the fields of each block of rows, by column. Raise InputError if there are no rows."""
        column_count = self.dialect.column_count
        row_count = 0
        for first_line_number, text in self._text_blocks:
            if fields := self._split_rectangular_block(text):
                self._line_number_blocks.append(range(first_line_number, first_line_number + fields.count(_LINE_END)))
            else:
                fields = self._split_lines(first_line_number, text)
            row_count += len(self._line_number_blocks[-1])
            if row_count > limits.TRIALS:
                raise InputError(f"{self.path} is over the limit of {limits.TRIALS:,} trials. Split it.")
            if fields:
                yield [fields[column :: column_count + 1] for column in range(column_count)]
        if not row_count:
            raise InputError(f"{self.path} is empty. It needs lines of '{self.line_format}'.")

    def _split_rectangular_block(self, text: str) -> list[str]:
        """Split all of `text` at once, with a sentinel after each row. Return [] unless every line is a plain row."""
        delimiter = self.dialect.delimiter
        text = text.rstrip() + "\n"
        if delimiter is None:
            fields = text.replace("\n", f" {_LINE_END} ").split()
        elif '"' in text or " " in text:
            return []
        else:
            fields = text.replace("\n", delimiter + _LINE_END + delimiter).split(delimiter)[:-1]
            if "" in fields or (delimiter != "\t" and "\t" in text):
                return []
        line_count = text.count("\n")
        stride = self.dialect.column_count + 1
        is_rectangular = (
            len(fields) == line_count * stride and fields[stride - 1 :: stride].count(_LINE_END) == line_count
        )
        has_comment = "#" in text and "#" in fields
        return fields if stride > 1 and is_rectangular and not has_comment else []

    def _split_lines(self, first_line_number: int, text: str) -> list[str]:
        """Split `text` line by line, with a sentinel after each row, and record the line number of each row."""
        column_count = self.dialect.column_count
        has_empty_cells = bool(self.dialect.header and self.dialect.delimiter)
        fields: list[str] = []
        line_numbers = []
        for line_number, line in enumerate(text.split("\n"), first_line_number):
            if not (row := self.dialect.split_line(line)):
                continue
            if has_empty_cells and line.count(str(self.dialect.delimiter)) >= column_count - 1:
                row += [""] * (column_count - len(row))
            if len(row) != column_count:
                raise InputError(
                    f"{self.path}, line {line_number}: expected {format_count(column_count, 'field')}, as on the other "
                    f"lines, found {len(row)}: {quote_text(line)}. Fix the line, or start it with '# ' to skip it."
                )
            fields += [*row, _LINE_END]
            line_numbers.append(line_number)
        self._line_number_blocks.append(np.array(line_numbers, np.int32))
        return fields

    def get_line_number(self, row_index: int) -> int:
        """Return the 1-based line number of a row that has been read."""
        for line_numbers in self._line_number_blocks:
            if row_index < len(line_numbers):
                return int(line_numbers[row_index])
            row_index -= len(line_numbers)
        raise IndexError(row_index)

    def build_row_error(self, row_index: int, message: object) -> InputError:
        """Return an error that prefixes `message` with the file and the line of the row."""
        return InputError(f"{self.path}, line {self.get_line_number(row_index)}: {message}.")


type ErrorBuilder = Callable[[int, object], InputError]  # As `TableReader.build_row_error`.


class EncodedColumn:
    """A dictionary-encoded column, which takes four bytes per row."""

    def __init__(self, build_error: ErrorBuilder) -> None:
        self.code_by_token: dict[str, int] = defaultdict(count().__next__)
        self._build_error = build_error
        self._code_blocks: list[np.ndarray] = []

    def extend(self, tokens: Sequence[str]) -> None:
        """Append one row per token."""
        self._code_blocks.append(np.fromiter(map(self.code_by_token.__getitem__, tokens), np.int32, len(tokens)))

    def parse_values(self, parse_token: Callable[[str], object]) -> np.ndarray:
        """Return the (row_count,) parsed values. `parse_token` is called once per distinct token."""
        codes = np.concatenate(self._code_blocks)
        values = []
        for token, code in self.code_by_token.items():
            try:
                values.append(parse_token(token))
            except InputError as error:
                raise self._build_error(int(np.argmax(codes == code)), error) from None
        return np.array(values)[codes]

    def parse_ids(self) -> tuple[list[str], np.ndarray]:
        """Return the sorted distinct ids, and the (row_count,) int32 index of each row's id."""
        ids = sorted(self.code_by_token)
        index_by_id = {name: index for index, name in enumerate(ids)}
        return ids, self.parse_values(lambda name: np.int32(index_by_id[check_id(name)]))


class ScoreColumn:
    """A column of finite numbers, with either decimal points or decimal commas."""

    def __init__(self, build_error: ErrorBuilder) -> None:
        self._build_error = build_error
        self._value_blocks: list[np.ndarray] = []
        self._row_count = 0
        self._has_point = False
        self._first_comma: tuple[int, str] | None = None  # The row index and the token.
        self._has_decimal_comma = False  # Whether some comma cannot be a thousands separator.

    def extend(self, tokens: Sequence[str]) -> None:
        """Append one row per token."""
        text = "".join(tokens)
        self._has_point |= "." in text
        try:
            values = np.fromiter(map(float, tokens), np.float64, len(tokens))
            if not np.isfinite(values).all():
                raise ValueError
        except ValueError:
            values = np.array([self._parse_token(*item) for item in enumerate(tokens, self._row_count)])
        self._value_blocks.append(values)
        self._row_count += len(tokens)

    def _parse_token(self, row_index: int, token: str) -> float:
        has_one_comma = token.count(",") == 1 and "." not in token
        if has_one_comma:
            self._first_comma = self._first_comma or (row_index, token)
            self._has_decimal_comma = self._has_decimal_comma or not GROUPED_INTEGER_PATTERN.fullmatch(token)
        try:
            return parse_number(token.replace(",", ".") if has_one_comma else token)
        except InputError as error:
            raise self._build_error(row_index, f"the score {error}") from None

    def get_values(self) -> np.ndarray:
        """Return the (row_count,) float64 values. Raise InputError if a comma may be a thousands separator."""
        if self._first_comma and (self._has_point or not self._has_decimal_comma):
            row_index, token = self._first_comma
            raise self._build_error(
                row_index,
                f"the score {quote_text(token)} is ambiguous, since its comma may be a decimal mark or a thousands "
                "separator. Write all scores with a decimal point and no separator",
            )
        return np.concatenate(self._value_blocks)
