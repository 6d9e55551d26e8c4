"""The parameters of each sweep system, read from the archives in its lineage."""

from collections.abc import Iterator

from scubm_cli.evaluation.results import Result
from scubm_cli.report.context import ReportContext
from scubm_cli.report.paper_tables import ClusterPoint, MixtureSizes
from scubm_cli.report.systems import is_sweep_system


def _iter_sweep_results(context: ReportContext) -> Iterator[Result]:
    return (result for result in context.results if is_sweep_system(result["name"]))


def collect_cluster_sweep(context: ReportContext) -> list[ClusterPoint]:
    """Return one point for each SC-UBM sweep system."""
    points = []
    for result in _iter_sweep_results(context):
        if context.open_last_output(result["name"], "train-sd"):
            continue
        if clusters := context.open_last_output(result["name"], "cluster"):
            options = clusters.origin.options
            actual_count = clusters.get_shape("clusters")[0]
            requested_count = clusters.meta["asked"] or actual_count
            points.append(ClusterPoint(result, options["by"], options["per_gender"], requested_count, actual_count))
    return points


def collect_mixture_sweep(context: ReportContext) -> dict[MixtureSizes, Result]:
    """Return the result of each SD+SI sweep system, keyed by its component counts."""
    results = {}
    for result in _iter_sweep_results(context):
        if models := context.open_last_output(result["name"], "train-sd"):
            sizes = MixtureSizes(ubm=models.get_shape("base_means")[1], speaker=models.get_shape("means")[1])
            results[sizes] = result
    return results
