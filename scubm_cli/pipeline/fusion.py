"""Score fusion with fixed weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import compute_digest
from scubm_cli.io.scores import add_scores
from scubm_cli.io.system_settings import combine_settings, read_score_meta
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.score_table import ScoreTable

_MAX_SPREAD_RATIO = 3.0
_MIN_TRIAL_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class FusionConfig:
    """The settings of `fuse-scores`: one weight for each system, or none for the average."""

    weights: tuple[float, ...]


def _check_similar_spreads(paths: Sequence[Path], scores: np.ndarray) -> None:
    """Reject `scores`, (trials, systems), whose average would be dominated by one system."""
    if len(scores) < _MIN_TRIAL_COUNT:
        return
    low, high = np.quantile(scores, [0.1, 0.9], axis=0, method="nearest")
    spreads = np.where(high > low, high - low, np.nan)  # A constant system changes no ranking.
    sampling_margin = 1 + 10 / len(scores)  # The spreads of a short list are uncertain.
    if np.fmax.reduce(spreads) > _MAX_SPREAD_RATIO * sampling_margin * np.fmin.reduce(spreads):
        widest, narrowest = int(np.nanargmax(spreads)), int(np.nanargmin(spreads))
        raise InputError(
            f"The scores are on different scales: their interdecile range is {spreads[widest]:.3g} in "
            f"{paths[widest]} and {spreads[narrowest]:.3g} in {paths[narrowest]}, so the first would dominate the "
            "average. Give --weight for each system, or learn the weights with train-calibration."
        )


def fuse_scores(config: FusionConfig, score_paths: Sequence[Path], context: StepContext) -> str:
    """Write the weighted sum of the systems' scores. `score_paths` are archives or text files of the same trials."""
    table = ScoreTable(score_paths)
    table.check_same_trials()
    scales = {read_score_meta(path).get("scale") for path in score_paths}
    common_scale = scales.pop() if len(scales) == 1 and not config.weights else None
    if not config.weights and not common_scale:
        _check_similar_spreads(score_paths, table.values[table.layout.has_evidence])
    weights = config.weights or (1 / len(score_paths),) * len(score_paths)
    operation = f"fusion with weights {', '.join(f'{weight:g}' for weight in weights)}"
    meta = {
        "system": compute_digest([table.signatures, config.weights]),
        "settings": combine_settings(score_paths, operation),
        "scale": common_scale,
    }
    with context.create_archive(meta) as writer:
        add_scores(writer, table.layout, table.values @ weights)
    return f"{format_count(len(table.values), 'trial')} of {format_count(len(score_paths), 'system')}"
