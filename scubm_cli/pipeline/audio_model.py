"""Fits the model of a trial list's audio, with which a system recognises audio that its calibration does not cover."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.errors import InputError, format_count
from scubm_cli.frontend.audio_model import MIN_RECORDINGS, AudioModel, Excerpts, describe_excerpts, fit_audio_model
from scubm_cli.frontend.descriptors import build_descriptor_front_end, select_speech_bands
from scubm_cli.frontend.spectra import compute_band_energies
from scubm_cli.frontend.vad import find_activity
from scubm_cli.io.archive import Archive
from scubm_cli.io.audio import AudioOptions, read_utterances
from scubm_cli.io.data_directory import Utterance, group_by_recording
from scubm_cli.io.trials import read_trials
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory, build_audio_options, check_pipes_allowed
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import iter_with_progress
from scubm_cli.pipeline.score_table import index_people

_MAX_UTTERANCES = 800  # Of each side. More would barely move the thresholds.


@dataclass(frozen=True)
class TrialAudio:
    """Labelled trials, the directories of their two sides, and optionally a file of `id person` lines."""

    trials_path: Path
    people_path: Path | None
    enroll: DataDirectory
    test: DataDirectory


def _sample_utterances(inputs: TrialAudio) -> dict[Utterance, int]:
    """Return evenly spaced utterances of both sides of the trials, each with the index of its person."""
    trials = read_trials(inputs.trials_path, need_labels=True)
    model_people, test_people = index_people(trials, inputs.people_path)
    person_by_utterance = {}
    for data, attribute, names, name_indices, people in (
        (inputs.enroll, "speaker", trials.models, trials.model_index, model_people),
        (inputs.test, "id", trials.tests, trials.test_index, test_people),
    ):
        used_indices, first_trials = np.unique(name_indices, return_index=True)
        person_by_name = {names[index]: int(people[row]) for index, row in zip(used_indices, first_trials, strict=True)}
        utterances = [utterance for utterance in data.utterances if getattr(utterance, attribute) in person_by_name]
        if not utterances:
            raise InputError(f"{inputs.trials_path} names nothing in {data.path}. Check the order of the arguments.")
        for utterance in utterances[:: 1 + (len(utterances) - 1) // _MAX_UTTERANCES]:
            person_by_utterance[utterance] = person_by_name[getattr(utterance, attribute)]
    return person_by_utterance


def _iter_excerpts(
    utterances: list[Utterance], options: AudioOptions, skip_bad: bool
) -> Iterator[tuple[Utterance, Excerpts]]:
    """Yield the descriptors of `utterances`, which share one recording."""
    front_end = build_descriptor_front_end(options.sample_rate)
    for utterance, blocks in read_utterances(utterances, options):
        try:
            bands = compute_band_energies(blocks, front_end)
        except InputError:
            if skip_bad:
                continue
            raise
        rng = np.random.default_rng(zlib.crc32(utterance.id.encode()))
        yield utterance, describe_excerpts(select_speech_bands(bands, find_activity(bands, front_end)), rng)


def train_audio_model(config: AudioConfig, sample_rate: int, inputs: TrialAudio, context: StepContext) -> str:
    """Write the model of the audio in `inputs`, decoded at `sample_rate` Hz."""
    person_by_utterance = _sample_utterances(inputs)
    utterances = list(person_by_utterance)
    check_pipes_allowed(utterances, config.allow_pipes)
    options = build_audio_options(sample_rate, config.channel, config.allow_pipes)
    iter_excerpts = partial(_iter_excerpts, options=options, skip_bad=config.skip_bad)
    batches = map_ordered(lambda group: list(iter_excerpts(group)), group_by_recording(utterances), context.threads)
    excerpts = dict(item for batch in iter_with_progress(batches, len(utterances), "utterances", len) for item in batch)
    people = np.array([person_by_utterance[utterance] for utterance in excerpts])
    model = fit_audio_model(list(excerpts.values()), people, sample_rate)
    if not model.range_count:
        context.add_note(f"Fewer than {MIN_RECORDINGS} recordings have speech, so new audio cannot be checked.")
    datasets = asdict(model)
    with context.create_archive({"sample_rate": datasets.pop("sample_rate")}) as writer:
        writer.add("stack", **datasets)
    return f"{format_count(len(excerpts), 'utterance')} of {format_count(len(set(people)), 'person', 'people')}"


def read_audio_model(archive: Archive) -> AudioModel:
    """Return the content of `archive`, whose kind is `audio-model`."""
    return AudioModel(archive.meta["sample_rate"], **{name: archive.read(name) for name in archive.merge_rules})
