"""The settings of `report`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from scubm_cli.pipeline.evaluation import EvaluationConfig


@dataclass(frozen=True)
class ReportConfig:
    """Settings of a report. A change to any field makes the report out of date.

    Attributes:
        systems: The systems to report, the reference first. If empty, all of those in EXP/scores.
        notes: Sentences for the top of the page.
        seeds: The seeds of the repeats. The first is EXP/scores, and any other N is EXP/seeds/N/scores.
        outside_scores: The score file of each outside system, by name.
        descriptions: One line on a system, by name, in place of the line that its provenance gives.
    """

    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)
    systems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    outside_scores: Mapping[str, Path] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
