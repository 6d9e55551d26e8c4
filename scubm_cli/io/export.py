"""Exports an archive or shard to Kaldi's formats, with the exporters that its kind declares."""

from collections.abc import Iterable
from pathlib import Path

from scubm_cli.errors import InputError, format_examples
from scubm_cli.io import kaldi
from scubm_cli.io.archive import Archive
from scubm_cli.io.archive.kinds import KINDS, get_kind
from scubm_cli.io.kaldi_text import format_gmm


def export_text(path: Path) -> Iterable[str]:
    """Return the archive at `path` as consecutive blocks of text."""
    archive = Archive(path, shard=True)
    return get_kind(archive.kind).export_text(archive)


def export_gmm(path: Path, name: str) -> str:
    """Return the GMM called `name` in the archive at `path`, as a file that Kaldi reads."""
    iterators = {kind.name: kind.iter_gmms for kind in KINDS if kind.iter_gmms}
    archive = Archive(path, *iterators, shard=True)
    available_names = []
    for gmm_name, gmm in iterators[archive.kind](archive):
        if gmm_name == name:
            return format_gmm(gmm)
        available_names.append(gmm_name)
    raise InputError(f"{path} has no GMM named {name}. It has {format_examples(available_names)}.")


def export_ark(path: Path, ark_path: Path) -> None:
    """Write the matrices of the archive at `path` to a binary ark at `ark_path`, with an scp beside it."""
    iterators = {kind.name: kind.iter_matrices for kind in KINDS if kind.iter_matrices}
    archive = Archive(path, *iterators, shard=True)
    kaldi.write_features(ark_path, iterators[archive.kind](archive))
