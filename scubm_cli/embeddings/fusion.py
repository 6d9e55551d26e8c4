"""The weight of an embedding system in a fusion, from held-out trials."""

import numpy as np

from scubm_cli.evaluation.calibration import fit_calibration
from scubm_cli.evaluation.metrics import compute_roc

_PRIOR_PEOPLE = 10  # Too high a weight harms more than too low a one, and few people give an uncertain fit.


def fit_fusion_weight(
    base_scores: np.ndarray, embedding_scores: np.ndarray, is_target: np.ndarray, person_count: int
) -> float:
    """Return w in [0, 1], for the score (1 - w) `base_scores` + w `embedding_scores`. Arrays are (trial_count,).

    It is the logistic regression's, shrunk toward 0 by the `person_count` behind the target trials. It is 0 unless the
    fusion lowers the minimum Cllr.
    """
    scores = np.column_stack([base_scores, embedding_scores])
    weights = np.maximum(fit_calibration(scores, is_target)[0], 0)
    fused_cost, base_cost = (
        compute_roc(values, is_target).compute_hull().compute_min_cllr() for values in (scores @ weights, base_scores)
    )
    if not weights[1] or fused_cost >= base_cost:
        return 0.0
    return float(weights[1] / weights.sum()) * person_count / (person_count + _PRIOR_PEOPLE)
