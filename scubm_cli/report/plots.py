"""Plots of arrays. Labels are always rendered as plain text, never as mathtext."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import expit, ndtri

from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import compute_actual_rates, compute_ece, compute_roc, compute_tippett_curve
from scubm_cli.evaluation.results import Result
from scubm_cli.report.tables import GENDER_NAMES

_RC_PARAMS: Any = {"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42, "svg.hashsalt": "scubm"}
# Omitting the date makes the files reproducible.
_METADATA_BY_FORMAT: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_DET_TICK_PERCENTS = np.array([0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 95])
_DET_MARKERS = {"EER": "s", "minDCF": "o", "actDCF": "^"}
_LINE_STYLES = "-", "--", ":"
_COLOR_COUNT = 10  # The length of matplotlib's default colour cycle.
_MAX_LEGEND_LABEL_LENGTH = 40
_WARP_BAR_GROUP_WIDTH = 0.016  # In warp-factor units.
_TIPPETT_POINT_COUNT = 496
_ECE_LOG10_ODDS = np.linspace(-3, 3, 61)
_apply_style = matplotlib.rc_context(_RC_PARAMS)


def _create_figure(width_inches: float, height_inches: float) -> Figure:
    return Figure((width_inches, height_inches), layout="constrained")


def _add_legend(parent: Axes | Figure, handles: Sequence[Any], labels: Sequence[str], **legend_options: Any) -> None:
    # matplotlib omits labels that start with an underscore, so the labels are set after the legend is created.
    legend = parent.legend(handles, ["-"] * len(labels), frameon=False, **legend_options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        is_too_long = len(label) > _MAX_LEGEND_LABEL_LENGTH
        text.set_text("…" + label[1 - _MAX_LEGEND_LABEL_LENGTH :] if is_too_long else label)


def _use_integer_ticks(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True)


@_apply_style
def encode_figure(figure: Figure, file_format: str) -> bytes:
    """Return `figure` as the content of a file. `file_format` is "png", "pdf" or "svg"."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=file_format, dpi=150, metadata=_METADATA_BY_FORMAT.get(file_format))
    figure.set_layout_engine("none")  # Another format reuses this layout, which is half the cost of drawing.
    return buffer.getvalue()


def _to_probit(rates: Any) -> np.ndarray:
    return ndtri(np.clip(rates, 1e-9, 1 - 1e-9))


def _draw_det_curve(
    axes: Axes, system_index: int, scores: np.ndarray, is_target: np.ndarray, costs: Costs, is_calibrated: bool
) -> Line2D:
    """Draw one system's curve with the `_DET_MARKERS`, and return the curve."""
    color = f"C{system_index % _COLOR_COUNT}"
    line_style = _LINE_STYLES[system_index // _COLOR_COUNT % len(_LINE_STYLES)]
    roc = compute_roc(scores, is_target)
    miss_rates, false_alarm_rates = roc.compute_rates()
    (line,) = axes.plot(_to_probit(false_alarm_rates), _to_probit(miss_rates), line_style, color=color, lw=1.2)

    eer = roc.compute_hull().compute_eer()
    min_dcf_index = np.argmin(costs.compute_dcf(miss_rates, false_alarm_rates))
    rates_by_metric = {
        "EER": (eer, eer),
        "minDCF": (miss_rates[min_dcf_index], false_alarm_rates[min_dcf_index]),
    }
    if is_calibrated:
        rates_by_metric["actDCF"] = compute_actual_rates(scores, is_target, costs)
    for metric, (miss_rate, false_alarm_rate) in rates_by_metric.items():
        x, y = _to_probit(false_alarm_rate), _to_probit(miss_rate)
        axes.plot(x, y, _DET_MARKERS[metric], color=color, ms=5, mec="white", mew=0.5, zorder=3)
    return line


def _configure_det_axes(axes: Axes, nontarget_count: int) -> None:
    """Set probit ticks down to the smallest measurable false-alarm rate, and draw the diagonal."""
    min_percent = min(0.5, 100 / nontarget_count)
    percents = _DET_TICK_PERCENTS[min_percent <= _DET_TICK_PERCENTS]
    ticks = _to_probit(percents / 100)
    labels = [f"{percent:g}" for percent in percents]
    limits = ticks[[0, -1]]
    axes.plot(limits, limits, color="lightgrey", lw=0.8, zorder=0)
    axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels, aspect="equal")
    axes.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)")
    axes.grid(color="0.92")


@_apply_style
def plot_det_curves(
    names: Sequence[str],
    systems: Sequence[np.ndarray],
    is_target: np.ndarray,
    costs: Costs,
    is_calibrated: Sequence[bool] = (),
) -> Figure:
    """Plot each system's DET curve, marking its EER, and its minDCF and actDCF at `costs`.

    `systems` has one score array per name. Those and `is_target` are (trial_count,).
    `is_calibrated` tells which systems get an actDCF marker, by default all.
    """
    figure = _create_figure(7.6, 5.4)
    axes = figure.subplots()
    is_calibrated = is_calibrated or [True] * len(systems)
    handles = [
        _draw_det_curve(axes, index, scores, is_target, costs, is_calibrated[index])
        for index, scores in enumerate(systems)
    ]
    markers = {metric: marker for metric, marker in _DET_MARKERS.items() if metric != "actDCF" or any(is_calibrated)}
    handles += [axes.plot([], [], marker, color="grey", ms=5)[0] for marker in markers.values()]
    _configure_det_axes(axes, (~is_target).sum())
    _add_legend(axes, handles, [*names, *markers], loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@_apply_style
def plot_score_distributions(names: Sequence[str], systems: Sequence[np.ndarray], is_target: np.ndarray) -> Figure:
    """Plot histograms of target and non-target scores, one panel per system. Arrays are (trial_count,)."""
    column_count = min(len(names), 3)
    row_count = math.ceil(len(names) / column_count)
    figure = _create_figure(max(2.6 * column_count, 4), 1.7 * row_count + 0.6)
    for panel_number, (name, scores) in enumerate(zip(names, systems, strict=True), 1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        edges = np.histogram_bin_edges(scores, 50)
        densities = [np.histogram(scores[mask], edges, density=True)[0] for mask in (~is_target, is_target)]
        handles = [axes.stairs(density, edges, fill=True, alpha=0.55) for density in densities]
        axes.set(title=name, yticks=[])
    _add_legend(figure, handles, ["non-target", "target"], loc="outside upper center", ncols=2)
    figure.supxlabel("Score", size=9)
    return figure


def _add_line_style_legend(axes: Axes, names: Sequence[str], styles: Mapping[str, Any]) -> None:
    """Add a legend of one colour for each of `names`, and of the line `styles` by their meaning."""
    handles = [Line2D([], [], color=f"C{index % _COLOR_COUNT}") for index in range(len(names))]
    handles += [Line2D([], [], color="grey", linestyle=style) for style in styles.values()]
    _add_legend(axes, handles, [*names, *styles], loc="upper left", bbox_to_anchor=(1, 1))


@_apply_style
def plot_tippett(systems: Mapping[str, np.ndarray], is_target: np.ndarray, marked_llr: float | None = None) -> Figure:
    """Plot the percentage of target and of non-target trials at or above each likelihood ratio.

    `systems` maps names to natural-log likelihood ratios. Those and `is_target` are (trial_count,).
    `marked_llr`, in the same unit, is drawn as a vertical line. The axis is in base 10.
    """
    figure = _create_figure(7.6, 3.8)
    axes = figure.subplots()
    for index, llrs in enumerate(systems.values()):
        thresholds = np.linspace(llrs.min(), llrs.max(), _TIPPETT_POINT_COUNT)
        for mask, style in ((is_target, "-"), (~is_target, "--")):
            percents = 100 * compute_tippett_curve(llrs[mask], thresholds)
            axes.plot(thresholds / np.log(10), percents, style, color=f"C{index % _COLOR_COUNT}", lw=1.2)
    axes.axvline(0, color="lightgrey", lw=0.8, zorder=0)
    styles = {"same speaker": "-", "different speakers": "--"}
    if marked_llr is not None:
        axes.axvline(marked_llr / np.log(10), color="black", linestyle=":")
        styles["this comparison"] = ":"
    axes.set(xlabel="log10 likelihood ratio", ylabel="Trials at or above it (%)")
    _add_line_style_legend(axes, list(systems), styles)
    return figure


@_apply_style
def plot_ece(systems: Mapping[str, np.ndarray], is_target: np.ndarray) -> Figure:
    """Plot each system's empirical cross-entropy against the prior odds. The arguments are as in `plot_tippett`."""
    figure = _create_figure(7.6, 3.8)
    axes = figure.subplots()
    log_odds = _ECE_LOG10_ODDS * np.log(10)
    for index, llrs in enumerate(systems.values()):
        color = f"C{index % _COLOR_COUNT}"
        hull = compute_roc(llrs, is_target).compute_hull()
        axes.plot(_ECE_LOG10_ODDS, compute_ece(llrs, is_target, log_odds), color=color, lw=1.2)
        axes.plot(_ECE_LOG10_ODDS, [hull.compute_min_ece(prior) for prior in expit(log_odds)], "--", color=color, lw=1)
    axes.plot(_ECE_LOG10_ODDS, compute_ece(np.zeros(2), np.array([True, False]), log_odds), ":", color="grey")
    axes.set(xlabel="log10 prior odds", ylabel="Cross-entropy (bits)", ylim=(0, None))
    _add_line_style_legend(axes, list(systems), {"actual": "-", "best calibration": "--", "ratio of 1": ":"})
    return figure


@_apply_style
def plot_warp_histogram(warps: np.ndarray, genders: np.ndarray, factors: np.ndarray) -> Figure:
    """Plot the number of speakers of each gender at each warp factor.

    `warps` and `genders` are (speaker_count,). `factors` is the search grid, (factor_count,).
    """
    figure = _create_figure(5.5, 2.8)
    axes = figure.subplots()
    distinct_genders = np.unique(genders).tolist()
    bar_width = _WARP_BAR_GROUP_WIDTH / len(distinct_genders)
    handles = []
    for index, gender in enumerate(distinct_genders):
        positions = factors + bar_width * (index + 0.5) - _WARP_BAR_GROUP_WIDTH / 2
        speaker_counts = (warps[genders == gender, None] == factors).sum(axis=0)
        handles.append(axes.bar(positions, speaker_counts, bar_width))
    axes.set(xlabel="Warp factor", ylabel="Speakers")
    _use_integer_ticks(axes.yaxis)
    if any(distinct_genders):
        _add_legend(axes, handles, [GENDER_NAMES[gender] for gender in distinct_genders])
    return figure


def _merge_rare_labels(labels: np.ndarray) -> np.ndarray:
    """Replace the least frequent labels with "other", so that each label has its own colour."""
    distinct_labels, counts = np.unique(labels, return_counts=True)
    frequent_labels = distinct_labels[np.argsort(-counts, kind="stable")[: _COLOR_COUNT - 1]]
    return np.where(np.isin(labels, frequent_labels), labels, "other")


def _draw_stacked_bars(axes: Axes, clusters: Sequence[str], member_of: np.ndarray, labels: np.ndarray) -> None:
    distinct_labels = np.unique(labels).tolist()
    stack_heights = np.zeros(len(clusters))
    handles = []
    for label in distinct_labels:
        speaker_counts = np.bincount(member_of[labels == label], minlength=len(clusters))
        handles.append(axes.bar(range(len(clusters)), speaker_counts, bottom=stack_heights))
        stack_heights = stack_heights + speaker_counts
    axes.set(xticks=range(len(clusters)), xticklabels=clusters, xlabel="Cluster", ylabel="Speakers")
    axes.set_ylim(0, stack_heights.max() * 1.05)
    _use_integer_ticks(axes.yaxis)
    _add_legend(axes, handles, distinct_labels, loc="upper left", bbox_to_anchor=(1, 1))


@_apply_style
def plot_cluster_composition(
    clusters: Sequence[str], member_of: np.ndarray, labels_by_attribute: Mapping[str, np.ndarray]
) -> Figure:
    """Plot the number of speakers with each label in each cluster, one panel per attribute, such as gender.

    `member_of` holds each speaker's index in `clusters`. It and the label arrays are (speaker_count,).
    """
    figure = _create_figure(5.5, 2.3 * len(labels_by_attribute))
    panels = figure.subplots(len(labels_by_attribute), squeeze=False)[:, 0]
    for axes, (attribute, labels) in zip(panels, labels_by_attribute.items(), strict=True):
        _draw_stacked_bars(axes, clusters, member_of, _merge_rare_labels(labels))
        axes.set_title(f"By {attribute}")
    return figure


@_apply_style
def plot_error_by_cluster_count(curves: Mapping[str, Sequence[tuple[int, Result]]]) -> Figure:
    """Plot EER and minDCF against the cluster count. `curves` maps each method to (cluster count, result) pairs."""
    figure = _create_figure(7, 3.2)
    metrics = [("eer", 100, "EER (%)"), ("min_dcf", 1, "minDCF")]
    for axes, (metric, scale, axis_label) in zip(figure.subplots(1, 2), metrics, strict=True):
        handles = []
        for points in curves.values():
            cluster_counts, results = zip(*sorted(points, key=lambda point: point[0]), strict=True)
            handles += axes.plot(cluster_counts, [scale * result[metric] for result in results], "o-", ms=4)
        axes.set(xlabel="Clusters", ylabel=axis_label)
        _use_integer_ticks(axes.xaxis)
    _add_legend(figure, handles, list(curves), loc="outside upper center", ncols=4)
    return figure
