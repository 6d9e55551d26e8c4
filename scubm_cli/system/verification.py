"""A trained system: everything that is needed to go from audio to a likelihood ratio."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from scubm_cli.errors import InputError, format_examples
from scubm_cli.evaluation.calibration import Calibration
from scubm_cli.evaluation.costs import Costs
from scubm_cli.frontend.audio_model import AudioModel
from scubm_cli.io.calibrations import parse_calibration
from scubm_cli.system import combination, embedding_subsystem, gmm_subsystem, normalisation  # noqa: F401 (node types)
from scubm_cli.system.cohort_match import find_speakers
from scubm_cli.system.node import Node, TestScorer, concatenate_tables
from scubm_cli.system.profile import AudioProfile
from scubm_cli.system.recording import Audio, Recording, Side, Speech, open_audio
from scubm_cli.system.results import Bound, Candidate, Comparison, Identification, NoDecisionError
from scubm_cli.system.screening import Screen, iter_caveats, split_recordings
from scubm_cli.system.speaker_set import EnrolledSpeaker, SpeakerSet, join_sets, read_speakers
from scubm_cli.validation import check_choice

_MAX_COMPARED_RECORDINGS = 64  # Of one enrolment, since every pair is scored.
# Limits on the mean ratio between two groups of one enrolment's recordings.
_MIXED_WARNING_LLR = -1.0
_MIXED_ERROR_LLR = -3.0
_MAX_ATYPICAL_FRACTION = 0.25  # A few percent of typical speakers fail the audio check by chance.
_DEFAULT_COSTS = Costs()


def _open_enrolment(audio: Sequence[Audio] | Audio, channel: str | None) -> list[Recording]:
    match audio:
        case str() | os.PathLike():
            return [open_audio(audio, channel, "")]
        case (np.ndarray() as samples, int() as sample_rate):
            return [open_audio((samples, sample_rate), channel, "enrolment array")]
        case [_, *_]:
            return [open_audio(item, channel, f"enrolment array {n}") for n, item in enumerate(audio, 1)]  # type: ignore[arg-type]
    raise InputError("The enrolment audio must be a list of one or more paths or (samples, sample_rate) tuples.")


def _check_recordings(screen: Screen, recordings: Sequence[Recording], channel_option: str) -> None:
    """Decode and check `recordings`. The decoder's errors name --channel, which `verify` has once for each side."""
    try:
        for recording in recordings:
            screen.check_recording(recording)
    except InputError as error:
        raise type(error)(str(error).replace("--channel", channel_option)) from None


@dataclass(frozen=True, eq=False)
class VerificationSystem:
    """A system from `scubm_cli.load_system`. Audio is a path, or a tuple of samples and their rate in Hz.

    Attributes:
        name: Its name in the experiment.
        id: Identifies its models. Speakers are scored only by the system that enrolled them.
        root: The tree of nodes that computes the experiment's scores.
        calibration_datasets: The stored form of `calibration`.
        profile: The record of the experiment's front ends and background audio.
        audio_model: The model of the audio that the calibration was fitted on.
        cohort_thresholds: For each side, the similarity to a cohort speaker above which audio is taken to be theirs.
    """

    name: str
    id: str
    root: Node
    calibration_datasets: dict[str, np.ndarray]
    profile: AudioProfile
    audio_model: AudioModel
    cohort_thresholds: dict[str, float]

    @cached_property
    def calibration(self) -> Calibration:
        """The map from the scores of `root` to ratios, with its validation."""
        return parse_calibration(self.calibration_datasets)

    @cached_property
    def _screens(self) -> dict[Side, Screen]:
        sides: list[Side] = ["enroll", "test"]
        return {side: Screen(self.profile, self.audio_model, list(self.root.iter_front_ends(side))) for side in sides}

    @cached_property
    def _scorers(self) -> WeakKeyDictionary[SpeakerSet, TestScorer]:
        return WeakKeyDictionary()

    def _calibrate_scores(
        self, scores: np.ndarray, enroll_seconds: np.ndarray, test: Speech
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounded and the unbounded ratios of `scores`. All arrays are (models,)."""
        trials = scores[:, None], combination.pair_seconds(enroll_seconds, test.seconds)
        return self.calibration.compute_bounded_llrs(*trials)[0], self.calibration.compute_llrs(*trials)

    def _list_caveats(self, speaker: EnrolledSpeaker, test: Speech, threshold: float) -> list[str]:
        return list(iter_caveats(self.profile, self.calibration, (speaker.speech_seconds, test.seconds), threshold))

    def create_speech(self, recordings: Sequence[Recording], side: Side, speaker: str = "", gender: str = "") -> Speech:
        """Return `recordings` as the input of `root`, with no check."""
        return Speech(recordings, side, self._screens[side].measure_speech(recordings), speaker, gender)

    def _exclude_cohort_speakers(self, speech: Speech, warnings: list[str]) -> Speech:
        speakers = find_speakers(list(self.root.iter_cohort_matches(speech)), self.cohort_thresholds[speech.side])
        if speakers:
            warnings.append(
                f"{speech.name} resembles background speaker {format_examples(speakers)}, who was left out of the "
                "cohort. If it is that person, the ratio may still be too low."
            )
        return speech.exclude_speakers(speakers)

    def _prepare_test(self, recording: Recording, warnings: list[str]) -> Speech:
        speech = self.create_speech(self._screens["test"].select_recordings([recording], warnings), "test")
        return self._exclude_cohort_speakers(speech, warnings)

    def _check_one_speaker(self, name: str, recordings: Sequence[Recording], gender: str, warnings: list[str]) -> None:
        """Warn if `recordings` seem to be of several people. Strong evidence is an error if `name` is empty."""
        recordings = recordings[:: math.ceil(len(recordings) / _MAX_COMPARED_RECORDINGS)]
        if len(recordings) < 2:
            return
        enrolments = [self.create_speech([recording], "enroll", gender=gender) for recording in recordings]
        score_test = self.root.create_scorer(concatenate_tables(list(map(self.root.enrol_speaker, enrolments))))
        seconds = np.array([speech.seconds for speech in enrolments])
        tests = (self.create_speech([recording], "test") for recording in recordings)
        llrs = [
            self._calibrate_scores(score_test(test), seconds, test)[1] if test.seconds else np.zeros(len(seconds))
            for test in tests
        ]
        llr, first, second = split_recordings(np.array(llrs))
        pair = f"{recordings[first].name} and {recordings[second].name}"
        if llr < _MIXED_ERROR_LLR and not name:
            raise NoDecisionError(
                f"The enrolment recordings are pooled into one speaker's model, but {pair} seem to be of different "
                "people. To compare a recording with several people, use `scubm enroll` and `scubm identify`."
            )
        if llr < _MIXED_WARNING_LLR:
            warnings.append(f"{pair} are pooled into one speaker's model, but may be of different people.")

    def check_enrolment_recording(self, recording: Recording) -> None:
        """Raise InputError if `recording` would make `enrol_speaker` fail, whatever the other recordings are."""
        self._screens["enroll"].check_recording(recording)

    def enrol_speaker(self, name: str, recordings: Sequence[Recording], gender: str | None = None) -> SpeakerSet:
        """Return a set of one speaker. An empty `name` selects the stricter checks of `verify`."""
        if gender:
            check_choice("gender", gender, ("m", "f"))
        screen = self._screens["enroll"]
        warnings: list[str] = []
        recordings = screen.select_recordings(recordings, warnings, is_lenient=bool(name))
        self._check_one_speaker(name, recordings, gender or "", warnings)
        speech = self._exclude_cohort_speakers(self.create_speech(recordings, "enroll", name, gender or ""), warnings)
        names = [recording.name for recording in recordings]
        fingerprints = np.array([screen.compute_fingerprint(recording) for recording in recordings])
        speaker = EnrolledSpeaker(name, speech.seconds, names, fingerprints, warnings)
        return SpeakerSet(self.id, [speaker], self.root.enrol_speaker(speech))

    def enroll(
        self, audio: Mapping[str, Sequence[Audio]], genders: Mapping[str, str] | None = None, channel: str | None = None
    ) -> SpeakerSet:
        """Return the set of the speakers in `audio`, which maps each one's name to their recordings."""
        if not audio or not all(isinstance(name, str) and name for name in audio):
            raise InputError("audio must map one or more speaker names, which are non-empty strings, to recordings.")
        genders = genders or {}
        return join_sets(
            [self.enrol_speaker(name, _open_enrolment(audio[name], channel), genders.get(name)) for name in audio]
        )

    def load_speakers(self, path: str | os.PathLike[str]) -> SpeakerSet:
        """Return the speakers that `scubm enroll` or `SpeakerSet.save` wrote with this system."""
        speakers = read_speakers(Path(path))
        speakers.check_system(self.id)
        return speakers

    def _rank_speakers(self, speakers: SpeakerSet, test: Speech) -> list[Candidate]:
        if speakers not in self._scorers:
            self._scorers[speakers] = self.root.create_scorer(speakers.models)
        seconds = np.array([speaker.speech_seconds for speaker in speakers.speakers])
        llrs, unbounded_llrs = self._calibrate_scores(self._scorers[speakers](test), seconds, test)
        bounds: dict[float, Bound] = {-1: "lower", 0: None, 1: "upper"}
        excess_signs = np.sign(unbounded_llrs - llrs)
        return [
            Candidate(speaker=speakers.speakers[row].name, llr=float(llrs[row]), bound=bounds[excess_signs[row]])
            for row in np.argsort(-unbounded_llrs, kind="stable")
        ]

    def verify(
        self,
        enroll_audio: Sequence[Audio],
        test_audio: Audio,
        *,
        gender: str | None = None,
        enroll_channel: str | None = None,
        test_channel: str | None = None,
        costs: Costs = _DEFAULT_COSTS,
    ) -> Comparison:
        """Compare `test_audio` with one speaker's `enroll_audio`. Raises InputError where it cannot decide.

        `gender`, "m" or "f", is the enrolled speaker's. A channel is "A" or "B". `costs` sets the threshold.
        """
        screen = self._screens["enroll"]
        recordings = _open_enrolment(enroll_audio, enroll_channel)
        test_recording = open_audio(test_audio, test_channel, "test array")
        _check_recordings(screen, recordings, "--enroll-channel")
        _check_recordings(self._screens["test"], [test_recording], "--test-channel")
        for recording in recordings:
            if screen.is_same_recording(recording, test_recording):
                raise _build_copy_error(test_recording.name, recording.name)
        speakers = self.enrol_speaker("", recordings, gender)
        warnings = list(speakers.speakers[0].warnings)
        test = self._prepare_test(test_recording, warnings)
        used_recordings = [recording for recording in recordings if recording.name in speakers.speakers[0].recordings]
        (candidate,) = self._rank_speakers(speakers, test)
        return Comparison(
            llr=candidate.llr,
            bound=candidate.bound,
            threshold=costs.threshold,
            decision="accept" if costs.is_accepted(candidate.llr) else "reject",
            system=self.name,
            enroll=list(map(screen.summarize_recording, used_recordings)),
            test=self._screens["test"].summarize_recording(test_recording),
            warnings=warnings + self._list_caveats(speakers.speakers[0], test, costs.threshold),
            calibration=self.calibration,
        )

    def _check_not_enrolled(self, speakers: SpeakerSet, recording: Recording) -> None:
        fingerprints = np.concatenate([speaker.fingerprints for speaker in speakers.speakers])
        if (index := self._screens["enroll"].find_copy(fingerprints, recording)) is not None:
            names = [f"{name} (speaker {speaker.name})" for speaker in speakers.speakers for name in speaker.recordings]
            raise _build_copy_error(recording.name, names[index])

    def identify(
        self, speakers: SpeakerSet, test_audio: Audio, *, channel: str | None = None, costs: Costs = _DEFAULT_COSTS
    ) -> Identification:
        """Rank `speakers` for `test_audio`, who may be none of them. Unusable audio gives a result with a `reason`.

        The best ratio must exceed that of `costs` plus N − 1, the expected sum of the other speakers' ratios by chance.
        """
        speakers.check_system(self.id)
        if not speakers.speakers:
            raise InputError("The set has no speakers. Add some with `scubm enroll`.")
        threshold = math.log(math.exp(costs.threshold) + len(speakers.speakers) - 1)
        recording = open_audio(test_audio, channel, "test array")
        result = Identification(test=recording.name, system=self.name, threshold=threshold)
        warnings: list[str] = []
        try:
            _check_typical_channels(speakers)
            test = self._prepare_test(recording, warnings)
            self._check_not_enrolled(speakers, recording)
        except InputError as error:
            return replace(result, reason=str(error))
        ranking = self._rank_speakers(speakers, test)
        accepted = [candidate.speaker for candidate in ranking if candidate.llr > threshold]
        if len(accepted) > 1:
            warnings.append(f"{len(accepted)} speakers exceed the threshold: {format_examples(accepted)}.")
        best = speakers.speakers[speakers.names.index(ranking[0].speaker)]
        warnings += best.warnings + self._list_caveats(best, test, threshold)
        speaker = accepted[0] if accepted else None
        return replace(result, speech_seconds=test.seconds, ranking=ranking, speaker=speaker, warnings=warnings)


def _check_typical_channels(speakers: SpeakerSet) -> None:
    """Raise NoDecisionError if so many `speakers` have atypical channels that the set is from another domain."""
    names = [speaker.name for speaker in speakers.speakers if speaker.has_atypical_channel]
    if len(names) > _MAX_ATYPICAL_FRACTION * len(speakers.speakers):
        raise NoDecisionError(
            f"The enrolment audio of {len(names)} of the {len(speakers.speakers)} speakers is unlike the "
            f"calibration's: {format_examples(names)}. Remove them, or train a system on audio like theirs."
        )


def _build_copy_error(test_name: str, enroll_name: str) -> NoDecisionError:
    return NoDecisionError(
        f"The test {test_name} is the same recording as the enrolment {enroll_name}, so the ratio would be "
        "meaningless. Compare different recordings."
    )
