"""Line-oriented text input and output: encoding, line endings, blank lines, size limits and duplicate ids."""

import gzip
import hashlib
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from scubm_cli import limits
from scubm_cli.errors import ErrorCollector, InputError
from scubm_cli.io.atomic import write_text
from scubm_cli.io.dialect import Dialect, detect_dialect, is_comment, normalize_column_name

GROUPED_INTEGER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # Its comma may also be a decimal mark.
# Normalised names in the header of an `id value` table.
_ID_COLUMN_PATTERN = re.compile(
    r"id|key|name|model|test|seg(ment)?|utt(erance)?|rec(o|ording)?|speaker|spk|file(name)?"
)
_VALUE_COLUMN_PATTERN = re.compile(
    r"person|subject|identity|gender|sex|label|group|value|condition|language|warp|path|filepath|wav|audio|start|end"
)
_GENDER_CODES = {"m": "m", "male": "m", "f": "f", "female": "f"}
_MAX_INVALID_LINES = 100  # A file with more is probably in another format.
_MAX_QUOTED_CHARACTERS = 80


def iter_text_blocks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (1-based number of the first line, text) for consecutive blocks of whole lines of a UTF-8 file.

    Line endings are normalised, and a byte-order mark is removed. A file named *.gz is decompressed.
    """
    size_error = InputError(f"{path} is over the limit of {limits.LIST_BYTES >> 30} GB for a list. Split it.")
    open_file = gzip.open if path.suffix == ".gz" else open
    try:
        if path.stat().st_size > limits.LIST_BYTES:
            raise size_error
        with open_file(path, "rt", encoding="utf-8-sig") as file:
            first_line_number = 1
            character_count = 0
            while block := file.read(limits.LINE_CHARACTERS):
                line_remainder = file.readline(limits.LINE_CHARACTERS)
                if "\0" in block or "\0" in line_remainder:
                    raise UnicodeError
                if len(line_remainder) == limits.LINE_CHARACTERS:
                    raise InputError(f"{path} has a line of over {limits.LINE_CHARACTERS} characters.")
                block += line_remainder
                character_count += len(block)
                if character_count > limits.LIST_BYTES:
                    raise size_error
                yield first_line_number, block
                first_line_number += block.count("\n")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Check the path, or save the file as UTF-8.") from None
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise InputError(
            f"{path} is truncated, corrupt or not gzip. Copy it again, or remove .gz from its name."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def open_table(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[Dialect, Iterator[tuple[int, str]]]:
    """Return the dialect of the table at `path`, and the blocks of its data lines, as `iter_text_blocks` yields them.

    `is_header` recognises the fields of a header. The file is read once, so it may be a pipe.
    """
    blocks = iter_text_blocks(path)
    first_line_number, text = next(((number, text) for number, text in blocks if text.strip()), (1, ""))
    content = text.lstrip("\n")
    first_line_number += len(text) - len(content)
    dialect = detect_dialect(content, is_header)
    data_text = "".join(content.split("\n", dialect.preamble_line_count)[dialect.preamble_line_count :])
    return dialect, chain([(first_line_number + dialect.preamble_line_count, data_text)], blocks)


def iter_numbered_lines(blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yield (1-based line number, stripped line) for each line of `blocks` that is not blank or a comment."""
    for first_line_number, block in blocks:
        for line_number, line in enumerate(block.split("\n"), first_line_number):
            if (line := line.strip()) and not is_comment(line):
                yield line_number, line


def quote_text(text: str) -> str:
    """Return `text` quoted and truncated, for an error message."""
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[: _MAX_QUOTED_CHARACTERS - 3] + "..."
    return repr(text)


def check_id(name: str) -> str:
    """Return `name`, or raise InputError if it is too long or is not a single field."""
    if len(name) > limits.ID_CHARACTERS:
        raise InputError(f"the id {quote_text(name)} is over the limit of {limits.ID_CHARACTERS} characters")
    if len(name.split()) != 1:
        raise InputError(f"expected one id, found {quote_text(name)}")
    return name


def parse_gender(text: str) -> str:
    """Return "m" or "f" for the `text` m, f, male or female, in any case."""
    if text.lower() not in _GENDER_CODES:
        raise InputError(f"the gender {quote_text(text)} is not m, f, male or female")
    return _GENDER_CODES[text.lower()]


def parse_number(text: str) -> float:
    """Return `text` as a finite float, or raise InputError."""
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise InputError(f"{quote_text(text)} is not a finite number such as -1.5")


def parse_decimal(text: str) -> float:
    """Return `text` as a finite float. It may have a decimal comma, unless that could be a thousands separator."""
    if GROUPED_INTEGER_PATTERN.fullmatch(text):
        raise InputError(f"the comma in {quote_text(text)} is ambiguous; use a decimal point and no separator")
    return parse_number(text.replace(",", ".") if re.fullmatch(r"[-+]?\d+,\d+", text) else text)


def parse_lines(
    path: Path,
    parse_line: Callable[[int, str], object],
    problems: ErrorCollector | None = None,
    lines: Iterable[tuple[int, str]] | None = None,
) -> None:
    """Call `parse_line(line_number, line)` on each line of `path` that is not blank or a comment.

    `lines` replaces the file's own (line number, line) pairs.
    InputErrors are prefixed with the file and line. They are added to `problems`, or else raised together.
    """
    errors = ErrorCollector() if problems is None else problems
    invalid_line_count = 0
    with errors.capture_errors():
        for line_number, line in lines or iter_numbered_lines(iter_text_blocks(path)):
            try:
                parse_line(line_number, line)
            except InputError as error:
                errors.add(f"{path}, line {line_number}: {error}.")
                invalid_line_count += 1
                if invalid_line_count == _MAX_INVALID_LINES:
                    raise InputError(f"{path}: stopped reading after {invalid_line_count} invalid lines.") from None
    if problems is None:
        errors.raise_if_any()


def is_id_value_header(fields: Sequence[str]) -> bool:
    """Return whether `fields` names an id column and one other known column."""
    names = [normalize_column_name(field) for field in fields]
    id_count = sum(bool(_ID_COLUMN_PATTERN.fullmatch(name)) for name in names)
    value_count = sum(bool(_VALUE_COLUMN_PATTERN.fullmatch(name)) for name in names)
    has_path_or_number = any(re.search(r"[/.|]|^\d", field) for field in fields)
    return id_count > 0 and id_count + value_count >= 2 and not has_path_or_number


def iter_id_value_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (1-based line number, "id value...") for each row of the table at `path`, in any dialect."""
    dialect, blocks = open_table(path, is_id_value_header)
    if len(dialect.header) > 2 and "start" not in map(normalize_column_name, dialect.header):  # As in `segments`.
        raise InputError(f"{path} has {len(dialect.header)} columns, expected an id and one value. Remove the others.")
    is_value_first = len(dialect.header) == 2 and not _ID_COLUMN_PATTERN.fullmatch(
        normalize_column_name(dialect.header[0])
    )
    for line_number, line in iter_numbered_lines(blocks):
        if dialect.delimiter is None:
            yield line_number, " ".join(line.rsplit(None, 1)[::-1]) if is_value_first else line
        elif fields := dialect.split_line(line):
            if line.count('"') % 2:
                raise InputError(
                    f"{path}, line {line_number}: a quote is not closed. Remove line breaks from its cell."
                )
            if is_value_first:
                fields.reverse()
            if len(fields) > 1 and len(fields[0].split()) != 1:
                raise InputError(f"{path}, line {line_number}: expected one id, found {quote_text(fields[0])}.")
            yield line_number, " ".join(fields)


def read_table[Value](
    path: Path, parse_value: Callable[[str], Value], problems: ErrorCollector | None = None
) -> dict[str, Value]:
    """Read `id value` lines, in any dialect, and apply `parse_value` to everything after each id.

    Invalid lines and duplicate ids are added to `problems`, or else raised together.
    """
    table: dict[str, Value] = {}
    line_numbers: dict[str, int] = {}

    def parse_line(line_number: int, line: str) -> None:
        fields = line.split(None, 1)
        if len(fields) < 2:
            raise InputError(f"expected an id, a space and a value, found {quote_text(line)}")
        key, value = fields
        if line_numbers.setdefault(check_id(key), line_number) != line_number:
            raise InputError(f"{key} is already on line {line_numbers[key]}; give each id once")
        table[key] = parse_value(value)

    parse_lines(path, parse_line, problems, iter_id_value_lines(path))
    return table


def format_table(table: Mapping[str, object]) -> str:
    """Return `table` as `id value` lines, sorted by id."""
    return "".join(f"{key} {table[key]}\n" for key in sorted(table))


def write_table(path: Path, table: Mapping[str, object]) -> None:
    """Write `table` atomically as sorted `id value` lines. An identical file keeps its modification time."""
    write_text(path, format_table(table))


def compute_file_id(path: Path) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
