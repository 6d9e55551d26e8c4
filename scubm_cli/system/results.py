"""The results of verification and identification, and their text and JSON forms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from scubm_cli.errors import InputError
from scubm_cli.evaluation.calibration import Calibration

type Bound = Literal["lower", "upper"] | None

_TEXT_RANKING_LENGTH = 5


class NoDecisionError(InputError):
    """The audio is valid, but the system cannot support a likelihood ratio for it."""


@dataclass(frozen=True)
class RecordingSummary:
    """A recording's `path`, its duration and its detected speech, with `segments` as (start, end). All in seconds."""

    path: str
    seconds: float
    speech_seconds: float
    segments: Sequence[tuple[float, float]]

    def build_json(self) -> dict[str, Any]:
        """Return the summary without its segments."""
        return {"path": self.path, "seconds": self.seconds, "speech_seconds": self.speech_seconds}

    def format_text(self) -> str:
        """Return the path and both durations."""
        return f"{self.path} ({self.speech_seconds:.1f} s of speech in {self.seconds:.1f} s)"


@dataclass(frozen=True, kw_only=True)
class Ratio:
    """A natural-log likelihood ratio `llr`. `bound` names the limit that replaced a more extreme value, if any."""

    llr: float
    bound: Bound

    @property
    def log10_lr(self) -> float:
        return self.llr / math.log(10)

    def build_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {"llr": self.llr, "log10_lr": self.log10_lr, "bound": self.bound}


@dataclass(frozen=True, kw_only=True)
class Comparison(Ratio):
    """The result of `verify`. `decision` is "accept" if `llr` exceeds `threshold`, and otherwise "reject"."""

    threshold: float
    decision: Literal["accept", "reject"]
    system: str
    enroll: Sequence[RecordingSummary]
    test: RecordingSummary
    warnings: Sequence[str]
    calibration: Calibration = field(repr=False, compare=False)  # Its `validation` has the system's ratios and bounds.

    def build_json(self) -> dict[str, Any]:
        return {
            **super().build_json(),
            "threshold": self.threshold,
            "decision": self.decision,
            "system": self.system,
            "enroll": [recording.build_json() for recording in self.enroll],
            "test": self.test.build_json(),
            "warnings": list(self.warnings),
        }

    def format_text(self) -> str:
        """Return the lines that `verify` prints."""
        lines = [
            f"log-likelihood ratio: {self.llr:.3f}",
            f"decision: {self.decision} (the threshold is {self.threshold:.3f})",
            f"base-10 logarithm: {self.log10_lr:.3f}",
            *([f"bound: the ratio is at the {self.bound} limit that the calibration supports"] if self.bound else []),
            f"system: {self.system}",
            *(f"enrolment: {recording.format_text()}" for recording in self.enroll),
            f"test: {self.test.format_text()}",
            *(f"warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class Candidate(Ratio):
    """An enrolled `speaker`'s ratio against a test."""

    speaker: str

    def build_json(self) -> dict[str, Any]:
        return {"speaker": self.speaker, **super().build_json()}

    def format_text(self) -> str:
        """Return the speaker and both logarithms."""
        bound_text = f", at the {self.bound} bound" if self.bound else ""
        return f"{self.speaker} {self.llr:.3f} (base 10: {self.log10_lr:.3f}{bound_text})"


@dataclass(frozen=True, kw_only=True)
class Identification:
    """The result of `identify` for one test.

    Attributes:
        test: The test's path.
        ranking: Every enrolled speaker, best first. It is empty if `reason` is set.
        speaker: The best speaker if their ratio exceeds `threshold`, and otherwise None.
        reason: Why there is no ranking, or None.
    """

    test: str
    system: str
    threshold: float
    speech_seconds: float | None = None
    ranking: Sequence[Candidate] = ()
    speaker: str | None = None
    reason: str | None = None
    warnings: Sequence[str] = ()

    def build_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "test": self.test,
            "speaker": self.speaker,
            "reason": self.reason,
            "threshold": self.threshold,
            "system": self.system,
            "speech_seconds": self.speech_seconds,
            "warnings": list(self.warnings),
            "ranking": [candidate.build_json() for candidate in self.ranking],
        }

    def format_text(self) -> str:
        """Return the lines that `identify` prints, with only the best candidates."""
        if self.reason:
            return f"{self.test}: no decision. {self.reason}"
        lines = [
            f"{self.test}: {self.speaker or 'none of the enrolled speakers'}",
            f"system {self.system}, {self.speech_seconds:.1f} s of speech, threshold {self.threshold:.3f}",
            *(f"{rank}. {item.format_text()}" for rank, item in enumerate(self.ranking[:_TEXT_RANKING_LENGTH], 1)),
            *(f"warning: {warning}" for warning in self.warnings),
        ]
        return "\n  ".join(lines)
