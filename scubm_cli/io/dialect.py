"""The syntax of a text table: its delimiter, its header, and the title lines before its data."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_SAMPLE_LINE_COUNT = 100
_MAX_TITLE_LINES = 10
_QUOTED_FIELD_PATTERN = re.compile(r'"[^"]*"')
_QUOTED_FIRST_FIELD_PATTERN = re.compile(r'"[^"]*"([ \t])')


@dataclass(frozen=True)
class Dialect:
    """How to split the lines of one table into fields."""

    delimiter: str | None = None  # None is any white space, with no quoting.
    header: tuple[str, ...] = ()
    preamble_line_count: int = 0  # The lines before the data, including the header and blank lines.
    column_count: int = 0  # Of the header, or else of most of the first rows.

    def split_line(self, line: str) -> list[str]:
        """Return the stripped fields of `line`, without trailing empty ones. A comment has none."""
        if is_comment(line):
            return []
        if self.delimiter is None:
            return line.split()
        fields = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        return fields


def is_comment(line: str) -> bool:
    """Return whether the first word of `line` is `#`. An id may start with that character."""
    return "#" in line and line.split(None, 1)[0] == "#"


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without punctuation, white space or a final "id": "Model ID" gives "model"."""
    name = re.sub(r"[\W_]", "", name.lower())
    return name.removesuffix("id") or name


def _detect_delimiter(lines: Sequence[str]) -> str | None:
    """Return the delimiter of `lines`, or None for white space.

    Ids may contain commas and semicolons, so one is the delimiter only if a line has no other separator.
    """
    unquoted_lines = [_QUOTED_FIELD_PATTERN.sub("x", line).strip() for line in lines]
    for delimiter in ";,":
        delimited_lines = [line for line in unquoted_lines if delimiter in line]
        if 2 * len(delimited_lines) >= len(lines) and any(
            all(len(field.split()) < 2 for field in line.split(delimiter)) for line in delimited_lines
        ):
            return delimiter
    matches = [match for line in lines if (match := _QUOTED_FIRST_FIELD_PATTERN.match(line))]
    return matches[-1][1] if 2 * len(matches) > len(lines) else None


def _find_header(lines: Sequence[str], delimiter: str | None, is_header: Callable[[list[str]], bool]) -> Dialect | None:
    """Return the dialect of `lines` if, split at `delimiter`, they start with optional titles and a header."""
    split_line = Dialect(delimiter).split_line
    rows = [split_line(line) for line in lines]
    row_indices = [index for index, line in enumerate(lines) if line.strip()]
    for index in row_indices[: _MAX_TITLE_LINES + 1]:
        header = split_line(lines[index].lstrip().removeprefix("#")) if "#" in lines[index] else rows[index]
        if not is_header(header):
            continue
        data_rows = [row for row in rows[index + 1 :] if row and row != header]
        follows_data = any(len(row) == len(header) for row in rows[:index])
        is_data = any(row[0] == header[0] != "" for row in data_rows)  # As when a model is named "model".
        has_other_delimiter = data_rows and all(len(row) == 1 for row in data_rows)
        if not (follows_data or is_data or has_other_delimiter):
            return Dialect(delimiter, tuple(header), index + 1, len(header))
    return None


def detect_dialect(text: str, is_header: Callable[[list[str]], bool]) -> Dialect:
    """Return the dialect of the table that starts with `text`. `is_header` recognises the fields of a header."""
    lines = text.split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
    content_lines = [line for line in lines if line.strip() and not is_comment(line)]
    delimiter = _detect_delimiter(content_lines)
    for header_delimiter in [delimiter] if delimiter else ["\t", ";", ",", None]:
        if dialect := _find_header(lines, header_delimiter, is_header):
            return dialect
    rows = [Dialect(delimiter).split_line(line) for line in lines]
    column_counts = Counter(len(row) for row in rows if row).most_common(1)
    # Without a header, only a single cell of several words is certain to be a title and not an incomplete row.
    preamble_line_count = 0
    for index, row in enumerate(rows):
        if len(row) > 1 or (row and " " not in row[0]):
            preamble_line_count = index
            break
    return Dialect(delimiter, (), preamble_line_count, column_counts[0][0] if column_counts else 0)
