"""Builds a system from an experiment, and writes and reads the system file."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive, Provenance
from scubm_cli.io.archive.records import read_record
from scubm_cli.io.calibrations import format_calibration, read_calibration
from scubm_cli.io.experiment import collect_lineage, list_systems
from scubm_cli.io.outputs import check_replaceable
from scubm_cli.io.records import write_record
from scubm_cli.system.audio_check import load_audio_model
from scubm_cli.system.cohort_match import fit_threshold
from scubm_cli.system.node import ProvenanceWalk
from scubm_cli.system.profile import AudioProfile, build_profile
from scubm_cli.system.verification import VerificationSystem

DEFAULT_SYSTEM = "best"


def _load_profile(path: Path, scores: Archive) -> AudioProfile:
    """Return the profile that the recipe wrote at `path` for `scores`, or else compute it from the features."""
    with suppress(InputError):
        archive = Archive(path, "audio-profile")
        if archive.origin.inputs["scores"]["id"] == scores.id:
            return read_record(archive, AudioProfile)
    return build_profile(scores)


def _list_ubm_ids(archive: Archive) -> set[str]:
    return {source.id for source in collect_lineage([Archive(archive.path)]) if source.origin.command == "train-ubm"}


def _check_calibration(calibration: Archive, scores: Archive, experiment: Path) -> None:
    """Require that `calibration` was fitted on `scores`, or on another corpus's scores of the same system."""
    is_same_path = calibration.get_input_path("scores.0") == scores.path.resolve()
    is_stale = is_same_path and calibration.origin.inputs["scores.0"]["id"] != scores.id
    if calibration.get_input_path("scores.0").is_relative_to(experiment.resolve() / "dev"):
        is_stale = _list_ubm_ids(calibration) != _list_ubm_ids(scores)
    if is_stale or calibration.meta["systems"] != [scores.meta["system"]]:
        raise InputError(f"{scores.path} has changed since {calibration.path} was fitted. Run the recipe again.")


def build_system(experiment: Path, name: str) -> VerificationSystem:
    """Return the system `name` of the directory `experiment`, which does not change."""
    name = name.removesuffix("-calibrated")
    if name not in (names := list_systems(experiment / "calibration")):
        remedy = f"Choose one of {', '.join(names)} with --system, or run" if names else "Run"
        raise InputError(f"{experiment} has no calibrated system {name}. {remedy} the recipe with --systems {name}.")
    calibration = Archive(experiment / "calibration" / f"{name}.h5", "calibration")
    scores = Archive(experiment / "scores" / f"{name}.h5", "scores")
    if not scores.origin.source_digest or "bounds" not in calibration.merge_rules:
        raise InputError(
            f"{experiment} was made by scubm {scores.origin.version}, whose voice activity detection and calibration "
            "differ from this version's. Run the recipe again."
        )
    _check_calibration(calibration, scores, experiment)
    if calibration.read("weights")[0] <= 0:
        raise InputError(f"{name} did no better than chance on the trials of {experiment}, so it cannot decide.")
    profile = _load_profile(experiment / "systems" / name / "audio-profile.h5", scores)
    walk = ProvenanceWalk(profile.front_ends)
    root = walk.load_node(scores)
    return VerificationSystem(
        name=name,
        id=scores.id,
        root=root,
        calibration_datasets=format_calibration(read_calibration(calibration)),
        profile=profile,
        audio_model=load_audio_model(experiment, calibration),
        cohort_thresholds={side: fit_threshold(matches) for side, matches in walk.cohort_matches.items()},
    )


def export_system(experiment: Path, name: str, output: Path) -> None:
    """Write the system `name` of the directory `experiment` as the file `output`."""
    check_replaceable(output, "system", verify_content=False)
    system = build_system(experiment, name)
    provenance = Provenance("export-system", {"system": system.name, "scores": system.id})
    write_record(output, "system", provenance, system, {"name": system.name})


def load_system(path: str | PathLike[str], name: str | None = None) -> VerificationSystem:
    """Return the system in the file `path`, or the system `name` of the experiment directory `path`."""
    if Path(path).is_dir():
        return build_system(Path(path), name or DEFAULT_SYSTEM)
    archive = Archive(Path(path), "system")
    if name and name.removesuffix("-calibrated") != archive.meta["name"]:
        raise InputError(f"{path} holds the system {archive.meta['name']}, but --system is {name}. Omit the option.")
    return read_record(archive, VerificationSystem)
