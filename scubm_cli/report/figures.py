"""The report's figures: which plots an experiment gets, and the data for each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from matplotlib.figure import Figure

from scubm_cli.io.archive import Archive
from scubm_cli.io.data_directory import read_speaker_labels
from scubm_cli.report import plots
from scubm_cli.report.context import ReportContext
from scubm_cli.report.paper_tables import ClusterPoint
from scubm_cli.report.systems import is_sweep_system
from scubm_cli.report.tables import GENDER_NAMES


@dataclass(frozen=True)
class ReportFigure:
    """An encoded figure. `name` is the stem of its files, and must match a pattern in `io.report_directory`."""

    name: str
    title: str
    png: bytes
    pdf: bytes


def _create_report_figure(name: str, title: str, figure: Figure) -> ReportFigure:
    return ReportFigure(name, title, plots.encode_figure(figure, "png"), plots.encode_figure(figure, "pdf"))


def iter_score_figures(context: ReportContext) -> Iterator[ReportFigure]:
    """Yield the DET curves and the score distributions of the main systems, then the plots of those calibrated."""
    names = context.main_names
    scores = [context.get_scores(name) for name in names]
    is_target = context.evaluation.is_target
    is_calibrated = [result["calibrated"] for result in context.main_results]
    costs = context.config.evaluation.operating_points[0]
    yield _create_report_figure(
        "det", "DET curves", plots.plot_det_curves(names, scores, is_target, costs, is_calibrated)
    )
    yield _create_report_figure(
        "scores", "Score distributions", plots.plot_score_distributions(names, scores, is_target)
    )
    if llrs := {name: context.get_scores(name) for name in compress(names, is_calibrated)}:
        yield _create_report_figure("tippett", "Tippett plot", plots.plot_tippett(llrs, is_target))
        yield _create_report_figure("ece", "Empirical cross-entropy", plots.plot_ece(llrs, is_target))


def iter_speaker_figures(context: ReportContext) -> Iterator[ReportFigure]:
    """Yield one figure per distinct warp or cluster archive, named after the first system that uses it."""
    if len(context.experiments) > 1:  # Each experiment's own report has them.
        return
    speaker_labels = read_speaker_labels(context.experiments[0] / "data/enroll")
    plotted_ids = set()
    for system in sorted(context.lineages, key=is_sweep_system):
        warps = context.open_last_output(system, "estimate-warp")
        if warps and warps.id not in plotted_ids:
            plotted_ids.add(warps.id)
            yield _build_warp_figure(system, warps)
        clusters = None if is_sweep_system(system) else context.open_last_output(system, "cluster")
        if clusters and clusters.origin.options["by"] != "gender" and clusters.id not in plotted_ids:
            plotted_ids.add(clusters.id)
            yield from _iter_cluster_figure(system, clusters, speaker_labels)


def _build_warp_figure(system: str, warps: Archive) -> ReportFigure:
    genders = np.array(warps.read_strings("genders"))
    figure = plots.plot_warp_histogram(warps.read("warps"), genders, warps.read("factors"))
    return _create_report_figure(f"warps-{system}", f"Warp factors of {system} (SC-UBM paper, Figure 2)", figure)


def _iter_cluster_figure(
    system: str, clusters: Archive, speaker_labels: Mapping[str, Mapping[str, str]]
) -> Iterator[ReportFigure]:
    """Yield the composition of `clusters` by each attribute that distinguishes its speakers, if there is any."""
    speakers = clusters.read_strings("speakers")
    labels = {
        attribute: np.array([label_by_speaker.get(speaker, "unknown") for speaker in speakers])
        for attribute, label_by_speaker in speaker_labels.items()
    }
    labels["gender"] = np.array([GENDER_NAMES[gender] for gender in clusters.read_strings("genders")])
    labels = {attribute: values for attribute, values in labels.items() if len(set(values)) > 1}
    if not labels:
        return
    figure = plots.plot_cluster_composition(clusters.read_strings("clusters"), clusters.read("member_of"), labels)
    yield _create_report_figure(f"clusters-{system}", f"Clusters of {system} (SC-UBM paper, Figures 8 and 9)", figure)


def iter_sweep_figures(points: Sequence[ClusterPoint]) -> Iterator[ReportFigure]:
    """Yield the plot of error against cluster count, unless `points` is empty."""
    curves = defaultdict(list)
    for point in points:
        curves[point.method].append((point.actual_count, point.result))
    if curves:
        figure = plots.plot_error_by_cluster_count(curves)
        yield _create_report_figure("error-by-clusters", "Error against the number of clusters", figure)
