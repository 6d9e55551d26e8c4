"""The datasets of a calibration archive."""

from collections.abc import Mapping

import numpy as np

from scubm_cli.evaluation.bounds import Validation
from scubm_cli.evaluation.calibration import Calibration
from scubm_cli.evaluation.durations import DurationExponents, DurationModel
from scubm_cli.io.archive import Archive


def format_calibration(calibration: Calibration) -> dict[str, np.ndarray]:
    """Return all of `calibration` as the numeric datasets that docs/archives.md describes."""
    datasets = {"weights": calibration.weights, "offset": np.array([calibration.offset])}
    if model := calibration.duration_model:
        datasets["nontarget_llr"] = np.array([calibration.nontarget_llr])
        datasets["duration_exponents"] = np.array(model.exponents)
        datasets["duration_quantiles"] = model.quantiles
    if validation := calibration.validation:
        datasets["bounds"] = np.array(validation.bounds)
        datasets["target_llrs"] = validation.target_llrs
        datasets["nontarget_llrs"] = validation.nontarget_llrs
        datasets["counts"] = np.array([validation.target_count, validation.nontarget_count, validation.person_count])
        datasets["cross_validated"] = np.array([int(validation.is_cross_validated)])
    return datasets


def _parse_validation(datasets: Mapping[str, np.ndarray]) -> Validation:
    lower, upper = datasets["bounds"].tolist()
    target_count, nontarget_count, person_count = datasets["counts"].tolist()
    return Validation(
        bounds=(lower, upper),
        target_llrs=datasets["target_llrs"],
        nontarget_llrs=datasets["nontarget_llrs"],
        target_count=target_count,
        nontarget_count=nontarget_count,
        person_count=person_count,
        is_cross_validated=bool(datasets["cross_validated"][0]),
    )


def parse_calibration(datasets: Mapping[str, np.ndarray]) -> Calibration:
    """Invert `format_calibration`. The datasets of release 0.3.0 give no duration model and no validation."""
    duration_model = None
    nontarget_llr = 0.0
    if "duration_exponents" in datasets:
        exponents = DurationExponents(*datasets["duration_exponents"].tolist())
        duration_model = DurationModel(exponents, datasets["duration_quantiles"])
        nontarget_llr = float(datasets["nontarget_llr"][0])
    validation = _parse_validation(datasets) if "bounds" in datasets else None
    return Calibration(datasets["weights"], float(datasets["offset"][0]), nontarget_llr, duration_model, validation)


def read_calibration(archive: Archive) -> Calibration:
    """Return the content of `archive`, whose kind is `calibration`."""
    return parse_calibration({name: archive.read(name) for name in archive.merge_rules})
