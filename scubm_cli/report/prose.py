"""The report's paragraphs: notes, method and significance."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from scubm_cli import __version__
from scubm_cli.evaluation.results import Result, classify_difference, find_difference
from scubm_cli.io.archive import compute_source_version
from scubm_cli.report.context import CONTROL_PREFIXES, ReportContext
from scubm_cli.report.tables import format_trial_counts

# Keyed by the result of `classify_difference`.
_SIGNIFICANCE_LABELS = {
    "better": "Significantly better",
    "worse": "Significantly worse",
    "better in this run": "Better in this run",
    "worse in this run": "Worse in this run",
    "not significant": "No significant difference",
}
_SINGLE_RUN_CAVEAT = (
    '"In this run" means that the difference exceeds the variation between people, but could be due to the training '
    "seed. Repeat the systems with --seeds to test the systems themselves."
)


def collect_notes(context: ReportContext) -> list[str]:
    """Return the user's notes, then every caveat about the results, without duplicates."""
    notes = [*context.config.notes, *_iter_provenance_notes(context), *context.warnings, *context.evaluation.warnings]
    return list(dict.fromkeys(filter(None, notes)))


def _iter_provenance_notes(context: ReportContext) -> Iterator[str]:
    for message in context.overlap:
        yield f"The data sets overlap, which biases these results optimistically: {message}"
    if skipped_count := len(context.skipped_files):
        yield f"Files or utterances left out: {skipped_count}. report.html and report/skipped.csv name each one."
    if stale_count := sum(step.origin.version != compute_source_version() for step in context.steps):
        yield (
            f"Archives made by another version of scubm's source: {stale_count} of {len(context.steps)}. "
            "Rerun the recipe from stage 0 to update them."
        )
    for step in context.steps:
        yield from step.meta["notes"]


def describe_origin(context: ReportContext) -> str:
    """Return the paragraph that gives the date, the version and the size of the trial list."""
    return (
        f"Written on {datetime.now().astimezone():%Y-%m-%d} by scubm {__version__}. "
        f"{format_trial_counts(context.results[0])}, between {len(context.trials.models)} models and "
        f"{len(context.trials.tests)} tests."
    )


def describe_main_finding(context: ReportContext) -> str:
    """Return the sentence that names the system with the lowest EER, and compares it with the first."""
    best = context.lowest_eer_result
    reference = context.main_results[0]
    eer = f"{100 * best['eer']:.2f}%"
    if interval := best.get("eer_interval"):
        eer += f" (95% interval {100 * interval[0]:.2f} to {100 * interval[1]:.2f})"
    finding = f"{best['name']} has {'the lowest EER,' if len(context.main_results) > 1 else 'an EER of'} {eer}"
    if best is not reference:
        finding += f", against {100 * reference['eer']:.2f}% for {reference['name']}"
    if difference := find_difference(best, reference["name"]):
        finding += f": {_SIGNIFICANCE_LABELS[classify_difference(difference)].lower()}"
    return finding + "."


def describe_method(context: ReportContext) -> str:
    """Return the paragraph that defines the metrics and intervals."""
    costs = context.config.evaluation.operating_points[0]
    seeds = context.config.seeds
    sentences = [
        "EER is that of the ROC convex hull, and interp. EER that of the interpolated ROC, as VoxCeleb papers quote.",
        f"minDCF is at a miss cost of {costs.c_miss:g}, a false-alarm cost of {costs.c_fa:g} and a prior of "
        f"{costs.p_target:g}; norm. divides it by {costs.default_dcf:g}.",
        "actDCF and Cllr are shown only for calibrated scores.",
        "Intervals resample people, and a difference is not significant when its paired interval includes zero.",
    ]
    if len(seeds) > 1:
        sentences.append(
            f"Metrics are means over the seeds {', '.join(map(str, seeds))}, and intervals also cover the variation "
            f"between seeds. Plots and the worst-scored trials are those of seed {seeds[0]}."
        )
    return " ".join(sentences)


def summarize_significance(context: ReportContext) -> list[str]:
    """Return a paragraph on the EER differences from the first main system, each control and each counterpart."""
    comparisons = {context.main_names[0]: context.main_results}
    for control, prefixes in CONTROL_PREFIXES.items():
        comparisons.setdefault(control, [result for result in context.results if result["name"].startswith(prefixes)])
    for reference, names in context.counterparts.items():
        comparisons.setdefault(reference, [result for result in context.results if result["name"] in names])
    paragraphs = [_describe_comparison(reference, results) for reference, results in comparisons.items()]
    if any("in this run:" in paragraph for paragraph in paragraphs):
        paragraphs.append(_SINGLE_RUN_CAVEAT)
    return list(filter(None, paragraphs))


def _describe_comparison(reference: str, results: Sequence[Result]) -> str:
    """Return "" if no result has a paired difference from the system `reference`."""
    names_by_class: dict[str, list[str]] = {key: [] for key in _SIGNIFICANCE_LABELS}
    for result in results:
        if difference := find_difference(result, reference):
            names_by_class[classify_difference(difference)].append(result["name"])
    sentences = [f"{_SIGNIFICANCE_LABELS[key]}: {', '.join(names)}." for key, names in names_by_class.items() if names]
    return " ".join([f"Against {reference}, by EER.", *sentences]) if sentences else ""
