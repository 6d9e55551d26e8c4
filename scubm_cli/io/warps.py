"""VTLN warp factors, from an archive or from Kaldi's spk2warp."""

from pathlib import Path

from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive, is_hdf5
from scubm_cli.io.text import parse_decimal, read_table

_MIN_WARP = 0.5
_MAX_WARP = 2


def _parse_warp(text: str) -> float:
    warp = parse_decimal(text)
    if not _MIN_WARP <= warp <= _MAX_WARP:
        raise InputError(f"the warp {text} is not between {_MIN_WARP} and {_MAX_WARP}")
    return warp


def read_warps(path: Path) -> dict[str, float]:
    """Return each speaker's warp factor, from a warps archive or a list of `speaker factor` lines."""
    if not is_hdf5(path):
        return read_table(path, _parse_warp)
    archive = Archive(path, "warps")
    return dict(zip(archive.read_strings("speakers"), archive.read("warps").tolist(), strict=True))
