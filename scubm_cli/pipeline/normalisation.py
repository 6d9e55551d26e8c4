"""Score normalisation by a cohort of impostors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import Archive, compute_digest
from scubm_cli.io.scores import add_scores, read_matrix, read_scores
from scubm_cli.io.system_settings import format_options
from scubm_cli.io.trials import Trials, find_indices
from scubm_cli.pipeline.context import StepContext
from scubm_cli.speakers import score_norm


@dataclass(frozen=True, kw_only=True)
class NormalisationConfig:
    """The settings of `normalise-scores`.

    Attributes:
        method: A key of `score_norm.REQUIRED_MATRICES`.
        top: The number of highest cohort scores that adaptive S-norm uses.
        any_gender: Use the whole cohort, not only the model's gender.
        optional: Pass the scores through if the cohort is too small.
    """

    method: str
    top: int
    any_gender: bool
    optional: bool


def _check_matrices(score_archive: Archive, matrices: Mapping[str, Archive]) -> None:
    """Require that `matrices` come from the same system, models and tests as the scores and as each other."""

    def check_meta(name: str, reference: Archive, key: str, description: str) -> None:
        if name in matrices and matrices[name].meta.get(key) != reference.meta.get(key):
            raise InputError(
                f"--{name} {matrices[name].path} has other {description} ({matrices[name].meta.get(key) or 'none'}) "
                f"than {reference.path} ({reference.meta.get(key) or 'none'}). "
                f"Rerun score-all with the same {description}."
            )

    for name in matrices:
        check_meta(name, score_archive, "background", "UBMs")
        check_meta(name, score_archive, "eigenchannels", "eigenchannels")
        check_meta(name, score_archive, "domain", "domain")
        check_meta(name, score_archive, "system", "enrolment or scoring options")
    check_meta("z", score_archive, "models", "models")
    check_meta("t", score_archive, "tests", "tests")
    if "zt" in matrices:
        check_meta("zt", matrices["t"], "models", "cohort models")
        check_meta("zt", matrices["z"], "tests", "cohort utterances")


def _read_matrices(archives: Mapping[str, Archive], trials: Trials) -> dict[str, score_norm.ScoreMatrix]:
    """Return the matrices, with their models and tests in the order of `trials`."""
    matrices = {name: read_matrix(archive) for name, archive in archives.items()}
    if matrix := matrices.get("z"):
        rows = find_indices(trials.models, archives["z"].read_strings("models"))
        matrices["z"] = replace(matrix, scores=matrix.scores[rows], models=matrix.models.select_rows(rows))
    if matrix := matrices.get("t"):
        columns = find_indices(trials.tests, archives["t"].read_strings("tests"))
        matrices["t"] = replace(matrix, scores=matrix.scores[:, columns], tests=matrix.tests.select_rows(columns))
    return matrices


def normalise_scores(
    config: NormalisationConfig, score_archive: Archive, matrix_archives: Mapping[str, Archive], context: StepContext
) -> str:
    """Write the normalised scores. `matrix_archives` holds those of "z", "t" and "zt" that the method requires."""
    _check_matrices(score_archive, matrix_archives)
    raw = read_scores(score_archive)
    settings = score_archive.meta.get("settings")
    try:
        values = score_norm.normalise_scores(
            raw.values,
            raw.trials.model_index,
            raw.trials.test_index,
            raw.models,
            config.method,
            _read_matrices(matrix_archives, raw.trials),
            config.top,
            not config.any_gender,
        )
    except score_norm.SmallCohortError as error:
        if not config.optional:
            raise
        context.add_note(f"{error} Scores are not normalised.")
        values = raw.values
        scale = score_archive.meta.get("scale")
    else:
        options: dict[str, object] = {"method": config.method, "any_gender": config.any_gender}
        if config.method == "as":
            options["top"] = config.top
        if settings:
            settings = {**settings, "last step": "normalisation", **format_options("normalise-scores", options)}
        scale = "normalised"
    meta = {"system": compute_digest([raw.system, context.provenance.options]), "settings": settings, "scale": scale}
    with context.create_archive(meta) as writer:
        add_scores(writer, raw, values)
    return format_count(len(values), "trial")
