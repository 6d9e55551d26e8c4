"""The systems of a report: which score files each has, and a line that describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.archive import Archive
from scubm_cli.io.experiment import list_systems

_CALIBRATION_PHRASES = {
    "cross-calibrate": "calibrated by cross-validation over people",
    "apply-calibration": "calibrated by a stored fit",
}
# A phrase for each command that distinguishes a system. The fields are the command's options.
_STEP_PHRASES = {
    "train-ubm": "{components}-component UBM",
    "estimate-warp": "VTLN warp factors",
    "cluster": "speaker clusters by {by}",
    "build-scubm": "one UBM for each cluster",
    "train-channel": "eigenchannels",
    "train-sd": "SD+SI models",
    "map-adapt": "MAP adaptation",
    "train-ivector": "i-vectors",
    "extract-embeddings": "neural embeddings",
    "import-embeddings": "imported embeddings",
    "train-plda": "PLDA",
    "score": "scoring method {method}",
    "normalise-scores": "{method}-norm",
    **_CALIBRATION_PHRASES,
}


@dataclass(frozen=True)
class SystemFiles:
    """A system's `name` in the report, and its score file for each seed. `experiment` is None for an outside system."""

    name: str
    paths: tuple[Path, ...]
    experiment: Path | None


def is_sweep_system(name: str) -> bool:
    """Return whether the system `name` is one point of a parameter sweep."""
    return name.startswith("sweep-")


def find_systems(
    experiments: Sequence[Path], selected_names: Sequence[str], seeds: Sequence[int], outside: Mapping[str, Path]
) -> list[SystemFiles]:
    """Return the systems of `selected_names` in that order, or all if it is empty, then the other `outside` systems.

    With several `experiments`, a system's name is `EXPERIMENT/SYSTEM`, and `SYSTEM` selects it in each that has it.
    """
    available = {}
    for experiment, prefix in zip(experiments, _derive_name_prefixes(experiments), strict=True):
        if not (stems := list_systems(experiment / "scores")):
            raise InputError(f"{experiment / 'scores'} has no score archives. Give the --exp directory of a recipe.")
        for stem in stems:
            repeat_seeds = () if stem.removesuffix("-calibrated") in outside else seeds[1:]
            paths = [experiment / f"seeds/{seed}/scores/{stem}.h5" for seed in repeat_seeds]
            paths.insert(0, experiment / f"scores/{stem}.h5")
            available[prefix + stem] = SystemFiles(prefix + stem, tuple(paths), experiment)
    for name, path in outside.items():
        if name in available:
            raise InputError(f"--scores {name}={path} has the name of {available[name].paths[0]}. Choose another.")
        available[name] = SystemFiles(name, (path,), None)

    names = [] if selected_names else list(available)
    for selected in selected_names:
        matches = [name for name, system in available.items() if selected in (name, _get_local_name(system))]
        if not matches:
            raise InputError(f"--system {selected} has no scores. Expected one of {', '.join(available)}.")
        names += matches
    systems = [available[name] for name in dict.fromkeys([*names, *outside])]
    if missing := [str(path) for system in systems for path in system.paths if not path.is_file()]:
        raise InputError(
            f"The report lacks {format_count(len(missing), 'score file')}: {format_examples(missing)}. "
            "Score every system with every seed, or change --seeds or --system."
        )
    return systems


def _get_local_name(system: SystemFiles) -> str:
    return system.paths[0].stem if system.experiment else system.name


def _derive_name_prefixes(experiments: Sequence[Path]) -> list[str]:
    """Return "" for a single experiment, or else the fewest trailing path components that distinguish them."""
    if len(experiments) == 1:
        return [""]
    components = [experiment.resolve().parts for experiment in experiments]
    for length in range(1, max(map(len, components)) + 1):
        prefixes = [f"{Path(*parts[-length:])}/" for parts in components]
        if len(set(prefixes)) == len(prefixes):
            return prefixes
    raise InputError(f"Expected distinct experiments, got {', '.join(map(str, experiments))}.")


def is_calibrated(archive: Archive) -> bool:
    """Return whether the score `archive` holds calibrated log-likelihood ratios."""
    return archive.meta.get("scale") == "calibrated" or archive.origin.command in _CALIBRATION_PHRASES


def describe_lineage(lineage: Sequence[Archive]) -> str:
    """Return one line on the system whose scores derive from the archives `lineage`, inputs first."""
    phrases = []
    for step in lineage:
        origin = step.origin
        if origin.command == "fuse-scores":
            phrases.append(f"fusion of {format_count(len(origin.inputs), 'system')}")
        elif phrase := _STEP_PHRASES.get(origin.command):
            suffix = " for each gender" if origin.options.get("per_gender") else ""
            phrases.append(phrase.format_map(origin.options) + suffix)
    return ", ".join(dict.fromkeys(phrases)) or f"scores from {lineage[-1].origin.command}"
