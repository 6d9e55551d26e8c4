"""Finds the archives of an experiment directory, and the inputs that they were computed from."""

from collections.abc import Iterable
from pathlib import Path

from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive, is_hdf5


def list_systems(directory: Path) -> list[str]:
    """Return the sorted system names of the `NAME.h5` files in `directory`, such as EXP/scores."""
    return sorted(path.stem for path in directory.glob("[!.]*.h5"))


def open_input(archive: Archive, role: str) -> Archive | None:
    """Return the input of `archive` with this `role`, or None if that input was text or audio.

    Raises InputError if the input is missing or has changed since `archive` was written.
    """
    path = archive.get_input_path(role)
    if path.suffix != ".h5" and not is_hdf5(path):
        return None
    input_archive = Archive(path)
    expected_id = archive.origin.inputs[role]["id"]
    if input_archive.id != expected_id:
        raise InputError(
            f"{path} has changed since {archive.path} was computed from it: its id is {input_archive.id}, "
            f"expected {expected_id}. Run the recipe again."
        )
    return input_archive


def collect_lineage(archives: Iterable[Archive]) -> list[Archive]:
    """Return `archives` and their transitive inputs, all closed, with every input before its outputs.

    Missing and changed inputs are omitted.
    """
    archives_by_path: dict[Path, Archive] = {}

    def add_with_inputs(archive: Archive) -> None:
        for role in archive.origin.inputs:
            if archive.get_input_path(role) in archives_by_path:
                continue
            try:
                input_archive = open_input(archive, role)
            except InputError:  # Users delete features to save space, which does not invalidate the scores.
                continue
            if input_archive:
                add_with_inputs(input_archive)
        archives_by_path[archive.path.resolve()] = archive.close()

    for archive in archives:
        add_with_inputs(archive)
    return list(archives_by_path.values())
