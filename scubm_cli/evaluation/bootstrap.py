"""Confidence intervals by a bootstrap over people. Trials that share a person are correlated."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import Roc, assign_score_bins, check_both_classes
from scubm_cli.validation import as_array, as_finite_array, as_indices, as_mask, check_integer, check_length

_MAX_BATCH_ELEMENTS = 4_000_000  # Bounds the size of the matrices for one batch of replicates.


def as_people(people: tuple[np.ndarray, np.ndarray], trial_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the person indices of the model side and the test side, each (`trial_count`,)."""
    check_length("people", people, 2, "side of a trial")
    models, tests = (np.asarray(side) for side in people)
    if models.dtype.kind in "US":
        indices = np.unique(np.concatenate([models, tests]), return_inverse=True)[1]
        models, tests = np.split(indices, [len(models)])
    return as_array("people[0]", models, (trial_count,)), as_array("people[1]", tests, (trial_count,))


def renumber_people(people: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray, int]:
    """Return (model side, test side, person count), with the person indices made consecutive from 0."""
    distinct_people, indices = np.unique(np.concatenate(people), return_inverse=True)
    model_people, test_people = np.split(indices, 2)
    return model_people, test_people, len(distinct_people)


def infer_people(
    model_index: np.ndarray, test_index: np.ndarray, is_target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the person index of each trial's model and test. All arrays are (trial_count,).

    A person is a connected component of the graph whose nodes are models and tests, and whose edges are target trials.
    """
    from scipy.sparse.csgraph import connected_components

    is_target = as_mask("is_target", is_target, "trials")
    model_index = as_indices("model_index", model_index, is_target.shape, np.iinfo(np.int32).max)
    test_index = as_indices("test_index", test_index, is_target.shape, np.iinfo(np.int32).max)
    test_nodes = test_index + model_index.max() + 1
    node_count = test_nodes.max() + 1
    edges = model_index[is_target], test_nodes[is_target]
    graph = sparse.coo_matrix((np.ones(is_target.sum()), edges), (node_count, node_count))
    _, person_by_node = connected_components(graph, directed=False)
    return person_by_node[model_index], person_by_node[test_nodes]


def _count_trials_by_bin_and_pair(
    scores: np.ndarray, is_target: np.ndarray, pair_indices: np.ndarray, pair_count: int
) -> sparse.csr_matrix:
    """Return trial counts, (2 * bin_count, pair_count). Even rows count non-targets, and odd rows targets."""
    bins = assign_score_bins(as_finite_array("scores", scores, is_target.shape), is_target)
    shape = 2 * (bins.max() + 1), pair_count
    return sparse.csr_matrix((np.ones(len(bins)), (2 * bins + is_target, pair_indices)), shape)


def _compute_replicate_metrics(
    counts: sparse.csr_matrix, pair_weights: np.ndarray, points: Sequence[Costs]
) -> list[list[float]]:
    """Return the EERs, then the minDCFs at each of `points`, of the replicates that have both classes.

    `pair_weights` is (pair_count, batch_size).
    """
    weighted_counts = np.ascontiguousarray((counts @ pair_weights).T)
    rocs = (Roc(targets=row[1::2], nontargets=row[::2]) for row in weighted_counts)
    hulls = [roc.compute_hull() for roc in rocs if roc.targets.any() and roc.nontargets.any()]
    min_dcfs = [[hull.compute_min_dcf(point) for hull in hulls] for point in points]
    return [[hull.compute_eer() for hull in hulls], *min_dcfs]


def bootstrap_metrics(
    systems: Sequence[np.ndarray],
    is_target: np.ndarray,
    people: tuple[np.ndarray, np.ndarray],
    costs: Costs | Sequence[Costs],
    resamples: int = 1000,
    seed: int = 0,
) -> np.ndarray:
    """Return bootstrap replicates of the EER and of each minDCF, (system_count, 1 + point_count, replicate_count).

    Each replicate samples people with replacement, and all systems share it, so that differences are paired. A trial's
    weight is the product of its two people's multiplicities, or the one multiplicity if they are the same person.

    Args:
        systems: Each system's scores, (trial_count,).
        is_target: The trial labels, (trial_count,).
        people: The person of each trial's model and test, both (trial_count,).
        costs: One operating point, or several.
        resamples: The number of replicates to sample. Those with no target or no non-target are dropped.
    """
    check_integer("resamples", resamples, 1)
    is_target = as_mask("is_target", is_target, "trials")
    check_both_classes(is_target)
    model_people, test_people, person_count = renumber_people(as_people(people, len(is_target)))
    pair_keys, pair_indices = np.unique(model_people * person_count + test_people, return_inverse=True)
    pair_model_people, pair_test_people = np.divmod(pair_keys, person_count)
    is_same_person = (pair_model_people == pair_test_people)[:, None]
    system_counts = [
        _count_trials_by_bin_and_pair(scores, is_target, pair_indices, len(pair_keys)) for scores in systems
    ]

    points = [costs] if isinstance(costs, Costs) else costs
    rng = np.random.default_rng(seed)
    probabilities = np.full(person_count, 1 / person_count)
    max_dimension = max(max(counts.shape) for counts in system_counts)
    batch_size = max(1, _MAX_BATCH_ELEMENTS // max_dimension)
    batches = []
    for start in range(0, resamples, batch_size):
        multiplicities = rng.multinomial(person_count, probabilities, min(batch_size, resamples - start)).T
        pair_weights = np.where(is_same_person, 1, multiplicities[pair_test_people]).astype(np.float64)
        pair_weights *= multiplicities[pair_model_people]
        batches.append(np.array([_compute_replicate_metrics(counts, pair_weights, points) for counts in system_counts]))
    return np.concatenate(batches, axis=2)


def compute_seed_margin(*samples: np.ndarray) -> float:
    """Return the 95% margin due to training seeds, of one system's mean metric or of the difference of two.

    Each of `samples` is one system's metric under each seed, (seed_count,). Seeds are independent between systems.
    Drawing two or three seeds with replacement would understate their variance, so this is Welch's t interval.
    A system with one seed is assumed to vary as much as the other. If no system has two seeds, the margin is 0.
    """
    repeated_samples = [sample for sample in samples if len(sample) > 1]
    variances = np.array([sample.var(ddof=1) for sample in repeated_samples])
    if not variances.any():
        return 0.0
    seed_counts = np.array([len(sample) for sample in repeated_samples])
    single_run_count = len(samples) - len(repeated_samples)
    squared_errors = variances * (1 / seed_counts + single_run_count)
    degrees_of_freedom = squared_errors.sum() ** 2 / (squared_errors**2 / (seed_counts - 1)).sum()
    return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(squared_errors.sum()))


def compute_interval(
    replicates: np.ndarray, estimate: float, person_count: int, bounds: tuple[float, float], seed_margin: float = 0.0
) -> list[float]:
    """Return the 95% percentile interval of a statistic, as [low, high], with two corrections.

    The bootstrap underestimates the variance of a small sample, so the percentiles are expanded by Student's t.
    Duplicated people bias the optimised threshold optimistically, so the replicates are recentred on `estimate`.

    Args:
        replicates: The statistic in each bootstrap replicate, (replicate_count,).
        estimate: The statistic on the original trials.
        person_count: The number of people with target trials.
        bounds: The range of the statistic, to which the endpoints are clipped.
        seed_margin: The result of `compute_seed_margin`, which is added to each side in quadrature.
    """
    person_count = max(person_count, 2)
    expanded_quantile = np.sqrt(person_count / (person_count - 1)) * stdtrit(person_count - 1, 0.025)
    tail_probability = ndtr(expanded_quantile)
    offsets = np.quantile(replicates - replicates.mean(), [tail_probability, 1 - tail_probability])
    offsets = np.hypot(offsets, seed_margin) * [-1, 1]
    return np.clip(offsets + estimate, *bounds).tolist()
