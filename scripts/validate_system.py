"""Print the figures of docs/validation.md for one system of a finished experiment.

Usage: python scripts/validate_system.py [--system best] EXP [OTHER_DATA...]

Each OTHER_DATA is a prepared corpus of another domain, such as the data/ directory of another experiment.
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from synthetic_sounds import RATE, SYNTHESIZERS, synthesize_sound

from scubm_cli import load_system
from scubm_cli.errors import InputError
from scubm_cli.evaluation.calibration import DEFAULT_FOLDS, fit_duration_calibration, iter_folds
from scubm_cli.evaluation.costs import Costs
from scubm_cli.evaluation.metrics import measure
from scubm_cli.frontend.audio_model import describe_excerpts, fit_audio_model
from scubm_cli.frontend.descriptors import build_descriptor_front_end, select_speech_bands
from scubm_cli.io.data_directory import read_data_directory
from scubm_cli.io.trials import read_trials
from scubm_cli.pipeline.calibration import TrainingTrials
from scubm_cli.pipeline.score_table import index_people
from scubm_cli.system.audio_check import find_audio_problem, load_audio_model
from scubm_cli.system.node import concatenate_tables
from scubm_cli.system.recording import Recording, open_utterance
from scubm_cli.system.speaker_set import SpeakerSet, join_sets
from scubm_cli.system.verification import VerificationSystem

CUT_SECONDS = 2, 5, 10
SOUND_SECONDS = 2, 5, 10, 20
SOUND_SEEDS = range(1000, 1020)


class TrialCorpus:
    """The trials of the prepared corpus `data`, with its audio in the order of the trials' models and tests."""

    def __init__(self, data: Path) -> None:
        self.trials = read_trials(data / "trials", need_labels=True)
        self.people_path = data / "people" if (data / "people").exists() else None
        enroll, test = (read_data_directory(data / name, [data]) for name in ("enroll", "test"))
        self.enrolments = [[item for item in enroll if item.speaker == model] for model in self.trials.models]
        test_by_id = {utterance.id: utterance for utterance in test}
        self.tests = [test_by_id[name] for name in self.trials.tests]

    def iter_enrolments(self) -> Iterator[tuple[str, list[Recording], str]]:
        """Yield each model's name, recordings and gender."""
        for name, utterances in zip(self.trials.models, self.enrolments, strict=True):
            yield name, [open_utterance(utterance, None) for utterance in utterances], utterances[0].gender

    def enrol_models(self, system: VerificationSystem) -> SpeakerSet | None:
        """Return the models that pass the audio check of `system`, or None if there is none."""
        speaker_sets = []
        for name, recordings, gender in self.iter_enrolments():
            with suppress(InputError):
                speaker_sets.append(system.enrol_speaker(name, recordings, gender))
        speaker_sets = [single for single in speaker_sets if not single.speakers[0].has_atypical_channel]
        return join_sets(speaker_sets) if speaker_sets else None


def format_fraction(count: float, total: int) -> str:
    return f"{int(count)} of {total} ({count / total:.2%})"


def cut_recording(recording: Recording, seconds: int | None) -> Recording:
    """Return the first `seconds` of `recording`, or all of it for None."""
    return Recording(recording.name, lambda rate: recording.read_samples(rate)[: seconds and seconds * rate])


def report_decisions(system: VerificationSystem, data: Path, experiment_speakers: SpeakerSet) -> None:
    """Print how much of the corpus `data` gets no decision, and how many of its non-target trials are accepted."""
    corpus = TrialCorpus(data)
    trials = corpus.trials
    speakers = corpus.enrol_models(system)
    model_rows = {name: row for row, name in enumerate(trials.models)}
    llrs = np.full((len(trials.models), len(trials.tests)), np.nan)
    undecided_count = 0
    for column, test in enumerate(corpus.tests):
        result = system.identify(speakers or experiment_speakers, test.source)
        undecided_count += bool(result.reason)
        for candidate in result.ranking if speakers else ():
            llrs[model_rows[candidate.speaker], column] = candidate.llr
    is_verifiable = np.zeros(len(model_rows), bool)
    for name, recordings, gender in corpus.iter_enrolments():
        with suppress(InputError):
            system.enrol_speaker("", recordings, gender)  # As verify does. It is stricter than for a named speaker.
            is_verifiable[model_rows[name]] = True
    is_nontarget = ~np.asarray(trials.values)
    is_accepted = Costs().is_accepted(llrs[trials.model_index, trials.test_index])[is_nontarget]
    is_verified = is_accepted & is_verifiable[trials.model_index][is_nontarget]
    print(data)
    print("  tests with no decision:", format_fraction(undecided_count, len(corpus.tests)))
    print("  enrolments that verify refuses:", format_fraction((~is_verifiable).sum(), len(is_verifiable)))
    print("  non-targets that verify accepts:", format_fraction(is_verified.sum(), len(is_verified)))


def report_sounds(system: VerificationSystem, speakers: SpeakerSet) -> None:
    """Print how many synthetic sounds get a decision. A pair gets one only if both of its sounds do."""
    for kind in SYNTHESIZERS:
        sounds = (synthesize_sound(kind, SOUND_SECONDS[seed // 2 % len(SOUND_SECONDS)], seed) for seed in SOUND_SEEDS)
        decided_count = sum(not system.identify(speakers, (samples, RATE)).reason for samples in sounds)
        print(f"{kind} with a decision:", format_fraction(decided_count, len(SOUND_SEEDS)))


def report_new_speakers(corpus: TrialCorpus, sample_rate: int) -> None:
    """Print how often the audio check rejects the tests of people who are held out of its fit."""
    trials = corpus.trials
    model_people, test_people = index_people(trials, corpus.people_path)
    person_by_model = dict(zip(trials.model_index.tolist(), model_people.tolist(), strict=True))
    person_by_test = dict(zip(trials.test_index.tolist(), test_people.tolist(), strict=True))
    person_by_utterance = {test: person_by_test[row] for row, test in enumerate(corpus.tests)}
    person_by_utterance |= {item: person_by_model[row] for row, items in enumerate(corpus.enrolments) for item in items}
    people = np.array(list(person_by_utterance.values()))
    front_end = build_descriptor_front_end(sample_rate)
    rng = np.random.default_rng(0)
    excerpts = [
        describe_excerpts(
            select_speech_bands(recording.compute_bands(front_end), recording.find_activity(front_end)), rng
        )
        for recording in (open_utterance(utterance, None) for utterance in person_by_utterance)
    ]
    training_rows = (np.flatnonzero(people % DEFAULT_FOLDS != fold) for fold in range(DEFAULT_FOLDS))
    models = [fit_audio_model([excerpts[row] for row in rows], people[rows], sample_rate) for rows in training_rows]
    rejected_counts = dict.fromkeys((*CUT_SECONDS, None), 0)
    for test in corpus.tests:
        model = models[person_by_utterance[test] % DEFAULT_FOLDS]
        recording = open_utterance(test, None)
        for seconds in rejected_counts:
            samples = cut_recording(recording, seconds).read_samples(sample_rate)
            rejected_counts[seconds] += bool(find_audio_problem(model, samples, test.id))
    for seconds, count in rejected_counts.items():
        print(f"new speakers rejected, {seconds or 'all'} s:", format_fraction(count, len(corpus.tests)))


def iter_cut_scores(system: VerificationSystem, corpus: TrialCorpus) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each of CUT_SECONDS with the scores, (trials, 1), and the seconds of speech, (trials, 2), of such tests."""
    models = []
    enroll_seconds = []
    for name, recordings, gender in corpus.iter_enrolments():
        speech = system.create_speech(recordings, "enroll", name, gender)
        models.append(system.root.enrol_speaker(speech))
        enroll_seconds.append(speech.seconds)
    score_test = system.root.create_scorer(concatenate_tables(models))
    model_index, test_index = corpus.trials.model_index, corpus.trials.test_index
    for seconds in CUT_SECONDS:
        scores = np.zeros((len(corpus.tests), len(models)))
        test_seconds = np.zeros(len(corpus.tests))
        for row, test in enumerate(corpus.tests):
            speech = system.create_speech([cut_recording(open_utterance(test, None), seconds)], "test")
            if speech.seconds:
                scores[row] = score_test(speech)
                test_seconds[row] = speech.seconds
        trial_seconds = np.column_stack([np.take(enroll_seconds, model_index), test_seconds[test_index]])
        yield seconds, scores[test_index, model_index, None], trial_seconds


def report_durations(system: VerificationSystem, experiment: Path, corpus: TrialCorpus) -> None:
    """Print the Cllr of cut tests, under calibrations that were fitted on the whole tests of other people."""
    training = TrainingTrials(experiment / "data/trials", [experiment / f"scores/{system.name}.h5"], corpus.people_path)
    is_target = training.is_target
    assert training.seconds is not None
    assert system.calibration.validation
    folds = [
        (
            is_held_out,
            fit_duration_calibration(
                training.scores[rows], is_target[rows], 0.5, training.seconds[rows], training.exponents
            ),
            fit_duration_calibration(training.scores[rows], is_target[rows]),
        )
        for rows, is_held_out in iter_folds(is_target, training.people, DEFAULT_FOLDS)
    ]
    print("bounds:", np.exp(system.calibration.validation.bounds).round(3))
    for cut_seconds, all_scores, all_seconds in iter_cut_scores(system, corpus):
        scores, seconds = all_scores[training.has_evidence], all_seconds[training.has_evidence]
        llrs, fixed_llrs = np.zeros((2, len(scores)))
        for is_held_out, calibration, fixed_calibration in folds:
            llrs[is_held_out] = calibration.compute_llrs(scores[is_held_out], seconds[is_held_out])
            fixed_llrs[is_held_out] = fixed_calibration.compute_llrs(scores[is_held_out])
        has_speech = seconds[:, 1] > 0
        bounded_llrs = np.clip(llrs, *system.calibration.validation.bounds)
        for name, values in {"unbounded": llrs, "bounded": bounded_llrs, "without durations": fixed_llrs}.items():
            metrics = measure(values[has_speech], is_target[has_speech], Costs())
            print(f"{cut_seconds} s, {name}: Cllr {metrics['cllr']:.3f}, minCllr {metrics['min_cllr']:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", default="best")
    parser.add_argument("experiment", type=Path)
    parser.add_argument("other_data", type=Path, nargs="*")
    arguments = parser.parse_args()
    experiment = arguments.experiment
    system = load_system(experiment, arguments.system)
    corpus = TrialCorpus(experiment / "data")
    experiment_speakers = corpus.enrol_models(system)
    assert experiment_speakers
    report_sounds(system, experiment_speakers)
    for data in (*arguments.other_data, experiment / "data"):
        report_decisions(system, data, experiment_speakers)
    report_new_speakers(corpus, load_audio_model(experiment).sample_rate)
    report_durations(system, experiment, corpus)


if __name__ == "__main__":
    main()
