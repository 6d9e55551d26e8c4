"""A plot of where recordings have speech."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

type Timeline = tuple[float, Sequence[tuple[float, float]]]  # A duration, and each speech segment's start and end.

_MAX_HEIGHT_INCHES = 40


def plot_speech_timelines(timelines: Mapping[str, Timeline]) -> Figure:
    """Plot one bar for each recording, with its speech in colour. Times are in seconds, and keys are the labels."""
    figure = Figure((7.6, min(0.7 + 0.3 * len(timelines), _MAX_HEIGHT_INCHES)), layout="constrained")
    axes = figure.subplots()
    for row, (seconds, segments) in enumerate(timelines.values()):
        extent = row - 0.3, 0.6
        axes.broken_barh([(0, seconds)], extent, color="0.88")
        axes.broken_barh([(start, end - start) for start, end in segments], extent, color="C0", linewidth=0)
    axes.set_yticks(range(len(timelines)), list(timelines), parse_math=False)
    axes.set_xlabel("Seconds (speech in blue)", size=9)
    axes.set(xmargin=0, xlim=0)
    axes.tick_params(labelsize=9)
    axes.invert_yaxis()
    return figure
