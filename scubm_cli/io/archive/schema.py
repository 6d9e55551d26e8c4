"""The types with which `kinds` declares each archive kind."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive.reader import Archive
from scubm_cli.io.kaldi_text import GmmParameters

_NUMPY_KINDS = {str: "S", int: "iu", float: "f"}


class DatasetSchema(NamedTuple):
    """A dataset whose values have `value_type`, at any precision, and whose dimensions are named by `axes`.

    `info` prints the number of distinct strings if `is_counted`, and every string after `item_label` if that is set.
    """

    value_type: type[str | int | float]
    axes: tuple[str, ...]
    is_counted: bool = False
    item_label: str | None = None


class ArchiveKind(NamedTuple):
    """The properties of one archive kind.

    name: The value of the `kind` attribute.
    datasets: Every dataset that such an archive may have, by name.
    export_text: Yields the text that `export` prints.
    id_source: What the `id` attribute is a digest of. Use "content" if other archives store offsets from these exact
        values, since the same command on another processor rounds them differently.
    info_meta_keys: The keys of `meta` that `info` prints.
    iter_gmms: Yields (name, parameters) for `export --name`, or is None if the kind has no GMMs.
    iter_matrices: Yields (key, matrix) for `export --ark`, or is None if the kind has no binary export.
    """

    name: str
    datasets: Mapping[str, DatasetSchema]
    export_text: Callable[[Archive], Iterable[str]]
    id_source: Literal["provenance", "content"] = "provenance"
    info_meta_keys: tuple[str, ...] = ()
    iter_gmms: Callable[[Archive], Iterable[tuple[str, GmmParameters]]] | None = None
    iter_matrices: Callable[[Archive], Iterable[tuple[str, np.ndarray]]] | None = None

    def check_dataset(self, name: str, rows: np.ndarray) -> None:
        """Raise InputError unless the dataset `name` is declared, and `rows` is empty or has its type and rank."""
        schema = self.datasets.get(name)
        if schema is None:
            raise InputError(f"This version of scubm declares no dataset {name} for {self.name} archives.")
        if rows.size and (rows.dtype.kind not in _NUMPY_KINDS[schema.value_type] or rows.ndim != len(schema.axes)):
            raise InputError(
                f"The dataset {name} of a {self.name} archive has type {rows.dtype} and shape {rows.shape}, expected "
                f"{schema.value_type.__name__} with {format_count(len(schema.axes), 'axis', 'axes')} "
                f"({', '.join(schema.axes)})."
            )
