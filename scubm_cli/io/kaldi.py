"""Reads and writes Kaldi's feature tables (ark and scp), and reads its diagonal GMMs."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from scubm_cli import limits
from scubm_cli.errors import InputError, format_count
from scubm_cli.gmm.model import Gmm
from scubm_cli.io.outputs import check_files_replaceable, create_output, write_output
from scubm_cli.io.text import check_id, iter_text_blocks, read_table

_MAX_PARAMETER_MAGNITUDE = 1e12
_WEIGHT_SUM_TOLERANCE = 0.01
_BINARY_MARKER = b"\0B"


def _parse_tagged_values(text: str, tag: str) -> np.ndarray:
    """Return the flattened values of `<tag> [ ... ]` in `text`, or an empty array if there is no such tag."""
    match = re.search(rf"<{tag}>\s*\[([^\]]*)\]", text)
    return np.array(match[1].split() if match else [], np.float64)


def _parse_gmm(text: str) -> Gmm:
    """Convert the natural parameters of a `<DiagGMM>`. Raises ValueError if they are missing or invalid."""
    weights = _parse_tagged_values(text, "WEIGHTS")
    scaled_means = _parse_tagged_values(text, "MEANS_INVVARS").reshape(len(weights), -1)
    precisions = _parse_tagged_values(text, "INV_VARS").reshape(len(weights), -1)
    with np.errstate(all="ignore"):
        gmm = Gmm(weights / weights.sum(), scaled_means / precisions, 1 / precisions)
    is_valid = (
        scaled_means.shape == precisions.shape
        and all((np.abs(values) < _MAX_PARAMETER_MAGNITUDE).all() for values in (gmm.means, gmm.variances, precisions))
        and weights.min() > 0
        and precisions.min() > 0
        and abs(weights.sum() - 1) < _WEIGHT_SUM_TOLERANCE
    )
    if not is_valid:
        raise ValueError("invalid GMM parameters")
    return gmm


def _has_binary_marker(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_BINARY_MARKER)) == _BINARY_MARKER


def read_gmm(path: Path) -> Gmm:
    """Return the single `<DiagGMM>` in the text file at `path`."""
    with _translate_errors(path):
        if path.is_file() and _has_binary_marker(path):
            raise InputError(
                f"{path} is in Kaldi's binary form. Convert it with "
                f"`gmm-global-copy --binary=false {shlex.quote(str(path))} ubm.txt`, and import ubm.txt."
            )
    text = "".join(block for _, block in iter_text_blocks(path))
    if (gmm_count := text.count("<DiagGMM>")) != 1:
        raise InputError(
            f"{path} has {gmm_count} <DiagGMM> tags, expected 1. Write it with `gmm-global-copy --binary=false`."
        )
    try:
        gmm = _parse_gmm(text)
    except ValueError:
        raise InputError(
            f"{path} needs <WEIGHTS> that are positive and sum to 1, and one row each of finite "
            "<MEANS_INVVARS> and positive <INV_VARS> for every weight."
        ) from None
    if gmm.size > limits.COMPONENTS or gmm.dim > limits.DIMENSIONS:
        raise InputError(
            f"{path} has {format_count(gmm.size, 'component')} and {format_count(gmm.dim, 'dimension')}, which is "
            f"over the limit of {limits.COMPONENTS} components or {limits.DIMENSIONS} dimensions."
        )
    return gmm


@contextmanager
def _translate_errors(location: Path | str) -> Iterator[None]:
    """Convert any failure to read a matrix to an InputError that names `location`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror}.") from None
    except Exception:  # kaldiio raises arbitrary exceptions for corrupt input, including AssertionError.
        raise InputError(f"{location} is not a Kaldi matrix, or is corrupt.") from None


def _read_text_matrix(file: BinaryIO) -> np.ndarray:
    """Read `[ ... ]` from `file`. kaldiio's parser rejects a space or a carriage return after a bracket."""
    prefix, bracket, first_line = file.readline(limits.LINE_CHARACTERS).partition(b"[")
    if prefix.strip() or not bracket:
        raise ValueError("expected [")
    lines = [first_line]
    while b"]" not in lines[-1]:
        lines.append(next(file))
    lines[-1], _, suffix = lines[-1].partition(b"]")
    if suffix.strip():
        raise ValueError("expected a line break after ]")
    rows = [row for line in lines if (row := line.split())]
    return np.array(rows, np.float64) if rows else np.empty((0, 0))


def _read_matrix(file: BinaryIO) -> np.ndarray:
    """Read the binary or text matrix at the current offset of `file`."""
    # kaldiio's general reader also unpickles and runs commands, which a downloaded file must not cause.
    from kaldiio.matio import read_matrix_or_vector

    offset = file.tell()
    is_binary = file.read(len(_BINARY_MARKER)) == _BINARY_MARKER
    file.seek(offset)
    return np.atleast_2d(read_matrix_or_vector(file)) if is_binary else _read_text_matrix(file)


def _parse_scp_location(location: str) -> tuple[str, int]:
    if location.endswith(("|", "]")):
        raise InputError("commands and ranges are not read; write a plain ark with `copy-feats` first")
    match = re.fullmatch(r"(.*):(\d{1,18})", location)
    return (match[1], int(match[2])) if match else (location, 0)


def read_scp(path: Path) -> dict[str, tuple[str, int]]:
    """Return the (ark path, byte offset) of each utterance id in the scp at `path`."""
    return read_table(path, _parse_scp_location)


def read_features(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (utterance id, (frame_count, dim) frames) from `path`: an scp if its suffix is .scp, or else an ark."""
    from kaldiio.matio import read_token

    if path.suffix == ".scp":
        for utterance_id, (ark_path, offset) in sorted(read_scp(path).items()):
            with _translate_errors(f"{ark_path}:{offset}"), Path(ark_path).open("rb") as file:
                file.seek(offset)
                frames = _read_matrix(file)
            yield utterance_id, frames
        return
    with _translate_errors(path), path.open("rb") as file:
        while utterance_id := (read_token(file) or "").strip():
            yield check_id(utterance_id), _read_matrix(file)


def write_features(ark_path: Path, utterances: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write (utterance id, (frame_count, dim) frames) pairs to a binary ark at `ark_path`, and an scp beside it."""
    from kaldiio.matio import write_array

    scp_path = ark_path.with_suffix(".scp")
    check_files_replaceable([scp_path], "scp")
    scp_lines = []
    with create_output(ark_path, "ark") as partial_path, partial_path.open("wb") as file:
        for utterance_id, frames in utterances:
            file.write(f"{utterance_id} ".encode())
            scp_lines.append(f"{utterance_id} {ark_path.absolute()}:{file.tell()}\n")
            write_array(file, frames if len(frames) else np.empty((0, 0), np.float32))  # Kaldi's empty matrix is 0 × 0.
    write_output(scp_path, "scp", "".join(sorted(scp_lines)).encode())
