"""Reads embeddings that other programs wrote: Kaldi ark and scp vectors, `.npz`, and directories of `.npy`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io import kaldi
from scubm_cli.io.text import check_id

MAX_DIMENSIONS = 4096
_MAX_MAGNITUDE = 1e15


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # NumPy and zipfile raise many types for corrupt input.
        raise InputError(f"{path} is not a NumPy file of numeric arrays, or is corrupt.") from error


def list_npy_files(directory: Path) -> dict[str, Path]:
    """Return the visible `.npy` files under `directory` by id, which is the relative path without the suffix."""
    paths = sorted(path for path in directory.rglob("*.npy") if not path.name.startswith("."))
    return {path.relative_to(directory).with_suffix("").as_posix(): path for path in paths}


def _iter_arrays(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    if path.is_dir():
        for utterance_id, file_path in list_npy_files(path).items():
            with _translate_errors(file_path):
                yield utterance_id, np.load(file_path, allow_pickle=False)
    elif path.suffix == ".npz":
        with _translate_errors(path), np.load(path, allow_pickle=False) as arrays:
            yield from arrays.items()
    elif path.suffix == ".npy":
        raise InputError(f"{path} has no utterance ids. Give a directory of ID.npy files, or an .npz keyed by id.")
    else:
        yield from kaldi.read_features(path)


def read_vectors(path: Path) -> dict[str, np.ndarray]:
    """Return the finite (dim,) float32 vector of each utterance id in the ark, scp, `.npz` or directory at `path`."""
    vectors: dict[str, np.ndarray] = {}
    for utterance_id, array in _iter_arrays(path):
        try:
            check_id(utterance_id)
        except InputError as error:
            raise InputError(f"{path}: {error}.") from None
        array = np.asarray(array)
        location = f"{path}: {utterance_id}"
        if utterance_id in vectors:
            raise InputError(f"{path} has {utterance_id} twice. Give each id once.")
        if array.dtype.kind not in "fiu" or array.squeeze().ndim != 1 or not 0 < array.size <= MAX_DIMENSIONS:
            raise InputError(
                f"{location} has type {array.dtype} and shape {array.shape}, expected one vector of 2 to "
                f"{MAX_DIMENSIONS} numbers for each utterance id."
            )
        if not (np.abs(array.astype(np.float64)) < _MAX_MAGNITUDE).all():
            raise InputError(f"{location} has NaN, infinity or a magnitude over {_MAX_MAGNITUDE:g}. Remove it.")
        first_id = next(iter(vectors), None)
        if first_id and array.size != vectors[first_id].size:
            raise InputError(
                f"{location} has dimension {array.size}, expected {vectors[first_id].size} as in {first_id}."
            )
        vectors[utterance_id] = array.astype(np.float32).ravel()
    if not vectors:
        raise InputError(
            f"{path} has no embeddings. Expected a Kaldi ark or scp, an .npz or a directory of .npy files."
        )
    return vectors
