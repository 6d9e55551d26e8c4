"""The checks that new audio must pass before it gets a likelihood ratio, and the caveats of that ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scubm_cli.errors import format_count
from scubm_cli.evaluation.calibration import Calibration
from scubm_cli.frontend.audio_model import MIN_SPEECH_SECONDS, AudioModel
from scubm_cli.frontend.fingerprints import compute_fingerprints, find_fingerprint
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.system.audio_check import find_audio_problem
from scubm_cli.system.profile import AudioProfile
from scubm_cli.system.recording import Recording, measure_speech
from scubm_cli.system.results import NoDecisionError, RecordingSummary
from scubm_cli.system.speaker_set import ATYPICAL_CHANNEL_WARNING

# The audio check rejects about 2% of typical recordings, so most sets of many speakers would have one that fails.
_LENIENT_CHANNEL_LIMIT = 2.0
_MIN_BACKGROUND_SPEAKERS = 50  # Among fewer, each speaker shapes the UBM and the cohort.


@dataclass(frozen=True, eq=False)
class Screen:
    """Checks the recordings of one side, which has these `front_ends`. The first gives the fingerprints."""

    profile: AudioProfile
    audio_model: AudioModel
    front_ends: Sequence[FrontEnd]

    def measure_speech(self, recordings: Sequence[Recording]) -> float:
        """Return the total seconds of speech in `recordings`."""
        return measure_speech(recordings, self.front_ends)

    def summarize_recording(self, recording: Recording) -> RecordingSummary:
        """Return the duration and the detected speech of `recording`."""
        front_end = self.front_ends[0]
        seconds = len(recording.read_samples(front_end.sample_rate)) / front_end.sample_rate
        speech_seconds = self.measure_speech([recording])
        return RecordingSummary(recording.name, seconds, speech_seconds, recording.list_segments(front_end))

    def compute_fingerprint(self, recording: Recording) -> np.ndarray:
        """Return the fingerprint of `recording`."""
        front_end = self.front_ends[0]
        return compute_fingerprints(recording.compute_bands(front_end), recording.find_activity(front_end))[0]

    def find_copy(self, fingerprints: np.ndarray, recording: Recording) -> int | None:
        """Return the index of the result of `compute_fingerprint` that occurs in `recording`, or None."""
        return find_fingerprint(fingerprints, recording.compute_bands(self.front_ends[0]))

    def is_same_recording(self, first: Recording, second: Recording) -> bool:
        """Return whether one recording is a copy or an excerpt of the other."""
        pairs = (first, second), (second, first)
        return any(self.find_copy(self.compute_fingerprint(part)[None], full) is not None for part, full in pairs)

    def check_recording(self, recording: Recording) -> None:
        """Raise InputError if `recording` cannot be decoded, or trained the background."""
        recording.read_samples(self.front_ends[0].sample_rate)
        if speaker := recording.memoize(self, lambda: self.profile.find_background_speaker(recording)):
            raise NoDecisionError(
                f"{recording.name} trained the background, as speaker {speaker}, so the ratio would be wrong. "
                "Use a system whose background does not have this person."
            )

    def _find_audio_problem(self, recording: Recording, warnings: list[str], is_lenient: bool) -> str | None:
        model = self.audio_model
        samples = recording.read_samples(model.sample_rate)
        problem = find_audio_problem(model, samples, recording.name)
        if problem and is_lenient:
            lenient_model = replace(model, channel_precisions=model.channel_precisions / _LENIENT_CHANNEL_LIMIT)
            if not find_audio_problem(lenient_model, samples, recording.name):
                warnings.append(f"{recording.name} {ATYPICAL_CHANNEL_WARNING}")
                return None
        return problem

    def _check_speech_duration(self, recordings: Sequence[Recording]) -> None:
        if self.measure_speech(recordings) < MIN_SPEECH_SECONDS:
            names = ", ".join(recording.name for recording in recordings)
            raise NoDecisionError(f"Found no speech, or under {MIN_SPEECH_SECONDS} s, in {names}.")

    def _drop_repeats(self, recordings: Sequence[Recording], warnings: list[str]) -> list[Recording]:
        """Return `recordings` without those that are a copy or an excerpt of a longer or earlier one."""
        fingerprints = np.array([self.compute_fingerprint(recording) for recording in recordings])
        pending = sorted(range(len(recordings)), key=lambda index: -self.measure_speech([recordings[index]]))
        kept = []
        while pending:
            kept.append(pending.pop(0))
            original = recordings[kept[-1]]
            while pending and (match := self.find_copy(fingerprints[pending], original)) is not None:
                warnings.append(f"{recordings[pending.pop(match)].name} was left out: it repeats {original.name}.")
        return [recordings[index] for index in sorted(kept)]

    def select_recordings(
        self, recordings: Sequence[Recording], warnings: list[str], is_lenient: bool = False
    ) -> list[Recording]:
        """Return the distinct `recordings` that pass the audio check, and add one of `warnings` for each other one.

        Raises NoDecisionError if too little speech remains. With `is_lenient`, a slightly atypical channel passes.
        """
        self._check_speech_duration(recordings)
        selected: list[Recording] = []
        problems = []
        for recording in recordings:
            self.check_recording(recording)
        for recording in self._drop_repeats(recordings, warnings):
            if problem := self._find_audio_problem(recording, warnings, is_lenient):
                problems.append(problem)
                warnings.append(f"An enrolment recording was left out. {problem}")
            else:
                selected.append(recording)
        if not selected:
            raise NoDecisionError("\n".join(problems))
        self._check_speech_duration(selected)
        return selected


def split_recordings(llrs: np.ndarray) -> tuple[float, int, int]:
    """Split two or more recordings in two groups, and return the mean ratio between them and a recording of each.

    `llrs`, (recordings, recordings), has each one's ratio against each other. The groups are formed by average linkage,
    so that one outlying pair does not decide.
    """
    symmetric = (llrs + llrs.T) / 2
    groups = [[index] for index in range(len(llrs))]
    linkage = symmetric.copy()
    np.fill_diagonal(linkage, -np.inf)
    for _ in range(len(llrs) - 2):
        kept, merged = np.unravel_index(linkage.argmax(), linkage.shape)
        sizes = [len(groups[kept]), len(groups[merged])]
        linkage[kept] = linkage[:, kept] = np.average(linkage[[kept, merged]], axis=0, weights=sizes)
        linkage[merged] = linkage[:, merged] = -np.inf
        groups[kept] += groups[merged]
    first, second = (groups[index] for index in np.unravel_index(linkage.argmax(), linkage.shape))
    row, column = divmod(int(symmetric[np.ix_(first, second)].argmin()), len(second))
    return float(linkage.max()), first[row], second[column]


def iter_caveats(
    profile: AudioProfile, calibration: Calibration, seconds: tuple[float, float], threshold: float
) -> Iterator[str]:
    """Yield the warnings for a trial with these `seconds` of enrolment and test speech, and this `threshold`."""
    speaker_count = len({speaker for audio in profile.training for speaker in audio.speakers})
    if not speaker_count:
        yield "The system has no record of its background audio. The ratio is too low for anyone who is in it."
    elif speaker_count < _MIN_BACKGROUND_SPEAKERS:
        yield f"The ratio is too low if this is one of the {format_count(speaker_count, 'background speaker')}."
    if model := calibration.duration_model:
        for side, actual, minimum in zip(("enrolment", "test"), seconds, model.quantiles[0], strict=True):
            if round(actual, 1) < round(minimum, 1):
                yield (
                    f"The {side} has {actual:.1f} s of speech, and the calibration's shortest had {minimum:.1f} s, "
                    "so the ratio is an extrapolation."
                )
    if (validation := calibration.validation) and validation.bounds[1] <= threshold:
        yield (
            f"No recording can be accepted: the calibration's {validation.person_count} people support a ratio of at "
            f"most {validation.bounds[1]:.3f}, and the threshold is {threshold:.3f}. Raise --p-target if the prior is "
            "higher, or train on a corpus with more people."
        )
