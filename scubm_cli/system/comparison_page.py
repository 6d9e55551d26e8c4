"""One comparison as a self-contained HTML page: its result, its recordings, and how far the system can be trusted."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scubm_cli.errors import format_count
from scubm_cli.evaluation.bounds import Validation
from scubm_cli.evaluation.metrics import compute_cllr, compute_roc
from scubm_cli.io.outputs import write_output
from scubm_cli.report.page import render_figure, render_note, render_page, render_paragraph, render_table
from scubm_cli.report.plots import encode_figure, plot_tippett
from scubm_cli.report.tables import Table
from scubm_cli.report.timelines import plot_speech_timelines
from scubm_cli.system.results import Comparison

_LIMITS = (
    "The ratio weighs these recordings alone. It is not the probability that the speakers are the same, which also "
    "depends on the prior odds.",
    "“A different speaker” means someone like the people in the calibration's trials, recorded in the same way. For "
    "relatives, another language, or a disguised, replayed or synthetic voice, none of these figures holds.",
    "The audio check recognises most other channels and most sounds that are not speech, but not all, and it does not "
    "detect a second speaker. Listen to the recordings.",
)


def _format_ratio(llr: float) -> str:
    """Return the ratio whose natural logarithm is `llr`, to two significant digits and with no exponent."""
    return np.format_float_positional(math.exp(llr), precision=2, fractional=False, trim="-")


def _describe_result(comparison: Comparison) -> Iterator[str]:
    hypotheses = "have the same speaker", "have different speakers"
    supported, other = hypotheses if comparison.llr >= 0 else hypotheses[::-1]
    yield (
        f"By the system {comparison.system}, these recordings are {_format_ratio(abs(comparison.llr))} times as likely "
        f"if they {supported} as if they {other}."
    )
    if comparison.bound:
        yield (
            f"The {comparison.bound} bound applied: the score implies a more extreme ratio, but the calibration's "
            "trials cannot support one."
        )


def _build_result_table(comparison: Comparison) -> Table:
    header = "Likelihood ratio", "Natural logarithm", "Base-10 logarithm", "Threshold ratio", "Decision"
    row = (
        _format_ratio(comparison.llr),
        f"{comparison.llr:.3f}",
        f"{comparison.log10_lr:.3f}",
        _format_ratio(comparison.threshold),
        comparison.decision,
    )
    return Table("result", "Result", header, [row])


def _render_recordings(comparison: Comparison) -> Iterator[str]:
    recordings = {f"Enrolment {number}": recording for number, recording in enumerate(comparison.enroll, 1)}
    recordings["Test"] = comparison.test
    rows = [
        (recording.path, role, f"{recording.seconds:.1f}", f"{recording.speech_seconds:.1f}")
        for role, recording in recordings.items()
    ]
    yield render_table(Table("recordings", "Recordings", ("File", "Role", "Duration (s)", "Speech (s)"), rows))
    timelines = {role: (recording.seconds, recording.segments) for role, recording in recordings.items()}
    yield render_figure("Detected speech", encode_figure(plot_speech_timelines(timelines), "png"))


def _build_error_table(validation: Validation, threshold: float) -> Table:
    """Return the error rates of the bounded ratios, and the EER, which the bounds would distort with ties."""
    unbounded_llrs, is_target = validation.get_labelled_llrs()
    llrs = np.clip(unbounded_llrs, *validation.bounds)
    rates = {
        "Same-speaker trials rejected at this threshold": (llrs[is_target] <= threshold).mean(),
        "Different-speaker trials accepted at this threshold": (llrs[~is_target] > threshold).mean(),
        "Same-speaker trials with a ratio below 1": (llrs[is_target] < 0).mean(),
        "Different-speaker trials with a ratio above 1": (llrs[~is_target] > 0).mean(),
        "Equal error rate": compute_roc(unbounded_llrs, is_target).compute_hull().compute_eer(),
    }
    rows = [(name, f"{rate:.1%}") for name, rate in rates.items()]
    rows.append(("Cllr (0 is perfect, and 1 is uninformative)", f"{compute_cllr(llrs, is_target):.3f}"))
    return Table("error-rates", "The system's error rates", ("Measure", "Value"), rows)


def _render_validation(comparison: Comparison, validation: Validation) -> Iterator[str]:
    llrs, is_target = validation.get_labelled_llrs()
    figure = plot_tippett({comparison.system: np.clip(llrs, *validation.bounds)}, is_target, comparison.llr)
    yield render_figure("This ratio among the validation trials (Tippett plot)", encode_figure(figure, "png"))
    yield render_table(_build_error_table(validation, comparison.threshold))
    trials = (
        f"These figures come from {validation.target_count:,} same-speaker and {validation.nontarget_count:,} "
        f"different-speaker trials of {format_count(validation.person_count, 'person', 'people')}."
    )
    if validation.is_cross_validated:
        yield render_paragraph(f"{trials} Each trial was calibrated on trials of other people.")
    else:
        yield render_note(f"{trials} They are optimistic: so few people could not be held out of the calibration.")


def _list_limits(comparison: Comparison) -> Iterator[str]:
    if validation := comparison.calibration.validation:
        lower, upper = map(_format_ratio, validation.bounds)
        yield f"This system reports no ratio below {lower} or above {upper}. Wider bounds need trials of more people."
    if model := comparison.calibration.duration_model:
        (min_enroll, min_test), _, (max_enroll, max_test) = model.quantiles
        yield (
            f"The calibration saw {min_enroll:.1f} to {max_enroll:.1f} s of enrolment speech, and {min_test:.1f} to "
            f"{max_test:.1f} s of test speech. Less speech is extrapolated, and more is treated as the maximum."
        )
    yield from _LIMITS


def render_comparison(comparison: Comparison) -> str:
    """Return the HTML document for a result of `VerificationSystem.verify`."""
    validation = comparison.calibration.validation
    sections = [
        *map(render_paragraph, _describe_result(comparison)),
        *map(render_note, comparison.warnings),
        render_table(_build_result_table(comparison)),
        *_render_recordings(comparison),
        *(_render_validation(comparison, validation) if validation else ()),
        "<h2>Limits</h2>",
        *map(render_paragraph, _list_limits(comparison)),
    ]
    return render_page("Speaker comparison", sections)


def write_comparison_page(comparison: Comparison, path: Path) -> None:
    """Write `render_comparison` at `path`, which may replace only an earlier report."""
    write_output(path, "report", render_comparison(comparison).encode(errors="backslashreplace"))
