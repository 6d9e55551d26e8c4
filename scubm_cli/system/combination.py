"""The nodes that combine other nodes' scores: `fuse-scores` and `apply-calibration`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scubm_cli.io.archive import Archive
from scubm_cli.io.calibrations import format_calibration, parse_calibration, read_calibration
from scubm_cli.system.node import ModelTable, Node, ProvenanceWalk, TestScorer, require_input
from scubm_cli.system.recording import Speech, measure_speech


def _stack_scorers(nodes: Sequence[Node], models: ModelTable) -> TestScorer:
    """Return a function that maps a test to the scores of all `nodes`, (models, nodes)."""
    scorers = [node.create_scorer(table) for node, table in zip(nodes, models.children, strict=True)]
    return lambda test: np.column_stack([score_test(test) for score_test in scorers])


@dataclass(frozen=True, eq=False)
class Fusion(Node):
    """The sum of the scores of `inputs`, with one of `weights` for each."""

    command = "fuse-scores"
    inputs: list[Node]
    weights: list[float]

    @classmethod
    def load_node(cls, scores: Archive, walk: ProvenanceWalk) -> Fusion:
        inputs = walk.load_inputs(scores)
        return cls(inputs, scores.origin.options["weight"] or [1 / len(inputs)] * len(inputs))

    def list_children(self) -> Sequence[Node]:
        return self.inputs

    def enrol_speaker(self, speech: Speech) -> ModelTable:
        return ModelTable({}, [node.enrol_speaker(speech) for node in self.inputs])

    def create_scorer(self, models: ModelTable) -> TestScorer:
        score_inputs = _stack_scorers(self.inputs, models)
        return lambda test: score_inputs(test) @ self.weights


def pair_seconds(enroll_seconds: np.ndarray, test_seconds: float) -> np.ndarray:
    """Return the durations of one test's trials, (models, 2), as a calibration takes them."""
    return np.column_stack(np.broadcast_arrays(enroll_seconds, test_seconds))


@dataclass(frozen=True, eq=False)
class AppliedCalibration(Node):
    """Calibration, or trained fusion, of `inputs` within a system. `datasets` are those of its archive."""

    command = "apply-calibration"
    inputs: list[Node]
    datasets: dict[str, np.ndarray]
    is_bounded: bool

    @classmethod
    def load_node(cls, scores: Archive, walk: ProvenanceWalk) -> AppliedCalibration:
        datasets = format_calibration(read_calibration(require_input(scores, "calibration")))
        return cls(walk.load_inputs(scores), datasets, scores.origin.options["bounded"])

    def list_children(self) -> Sequence[Node]:
        return self.inputs

    def _measure_speech(self, speech: Speech) -> float:
        return measure_speech(speech.recordings, self.iter_front_ends(speech.side))

    def enrol_speaker(self, speech: Speech) -> ModelTable:
        arrays = {"seconds": np.array([self._measure_speech(speech)])}
        return ModelTable(arrays, [node.enrol_speaker(speech) for node in self.inputs])

    def create_scorer(self, models: ModelTable) -> TestScorer:
        score_inputs = _stack_scorers(self.inputs, models)
        calibration = parse_calibration(self.datasets)

        def score_test(test: Speech) -> np.ndarray:
            trials = score_inputs(test), pair_seconds(models.arrays["seconds"], self._measure_speech(test))
            return (
                calibration.compute_bounded_llrs(*trials)[0] if self.is_bounded else calibration.compute_llrs(*trials)
            )

        return score_test
