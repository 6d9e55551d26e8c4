"""Workloads that subsample, repeat, segment, concatenate or re-encode a corpus."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import soundfile

from scubm_cli.io.audio import AudioOptions, read_utterances
from scubm_cli.io.data_directory import Utterance, read_data_directory, write_data_directory

SET_NAMES = "background", "enroll", "test"
SAMPLE_RATE = 8000
_MAX_BACKGROUND_STRIDE = 6  # Less of libri-phone cannot train 2048 components for each gender.
_AAC_BITS_PER_SECOND = 24_000

type DataSets = dict[str, list[Utterance]]  # Keyed by SET_NAMES.
type Recording = tuple[Utterance, np.ndarray]  # The labels, and int16 samples at SAMPLE_RATE.
type AudioWriter = Callable[[Path, np.ndarray], Path]


def read_sets(corpus: Path) -> DataSets:
    """Return the utterances of `corpus`, with absolute paths."""
    return {name: read_data_directory(corpus / name, [corpus.resolve()]) for name in SET_NAMES}


def list_utterances(sets: DataSets) -> list[Utterance]:
    """Return the utterances of all `sets`."""
    return [utterance for utterances in sets.values() for utterance in utterances]


def list_speakers(utterances: Iterable[Utterance]) -> list[str]:
    """Return the sorted speaker ids of `utterances`."""
    return sorted({utterance.speaker for utterance in utterances})


def read_samples(utterance: Utterance) -> np.ndarray:
    """Return the int16 samples of `utterance`."""
    for _, blocks in read_utterances([utterance], AudioOptions(SAMPLE_RATE, None, False)):
        samples = np.concatenate(list(blocks))
    return samples.round().clip(-32768, 32767).astype(np.int16)


def write_pcm(stem: Path, samples: np.ndarray) -> Path:
    """Write int16 `samples` as a PCM WAV file, and return its path."""
    path = Path(f"{stem}.wav")
    soundfile.write(path, samples, SAMPLE_RATE, "PCM_16")
    return path


def write_m4a(stem: Path, samples: np.ndarray) -> Path:
    """Write int16 `samples` as AAC in an M4A file, and return its path."""
    path = Path(f"{stem}.m4a")
    frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=SAMPLE_RATE, layout="mono", options={"aac_coder": "fast"})
        stream.bit_rate = _AAC_BITS_PER_SECOND
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def write_recordings(directory: Path, recordings: Iterable[Recording], write_audio: AudioWriter = write_pcm) -> None:
    """Write `recordings` as a data directory that holds their audio."""
    directory.mkdir(parents=True, exist_ok=True)
    utterances = [
        replace(utterance, source=str(write_audio(directory.resolve() / utterance.id, samples)))
        for utterance, samples in recordings
    ]
    write_data_directory(directory, utterances)


def concatenate_audio(id_prefix: str, utterances: list[Utterance], file_count: int) -> Iterator[Recording]:
    """Yield the audio of `utterances` as `file_count` recordings, two for each fictitious speaker."""
    for index in range(file_count):
        speaker_index = index // 2
        labels = Utterance(f"{id_prefix}{index}", f"{id_prefix}-speaker{speaker_index}", "mf"[speaker_index % 2], "")
        yield labels, np.concatenate([read_samples(utterance) for utterance in utterances[index::file_count]])


def split_audio(recordings: Iterable[Recording], seconds: int) -> Iterator[Recording]:
    """Yield `recordings` as recordings of `seconds` each, without the remainders."""
    sample_count = seconds * SAMPLE_RATE
    for utterance, samples in recordings:
        for start in range(0, len(samples) - sample_count + 1, sample_count):
            yield replace(utterance, id=f"{utterance.id}-{start}"), samples[start : start + sample_count]


def iter_recordings(utterances: Iterable[Utterance]) -> Iterator[Recording]:
    """Yield each of `utterances` with its samples."""
    return ((utterance, read_samples(utterance)) for utterance in utterances)


def repeat_utterances(utterances: Sequence[Utterance], copy_count: int) -> list[Utterance]:
    """Return `copy_count` copies of `utterances`, each with its own utterance and speaker ids."""
    return [
        replace(utterance, id=f"{index}-{utterance.id}", speaker=f"{index}-{utterance.speaker}")
        for index in range(copy_count)
        for utterance in utterances
    ]


def write_subset(corpus: Path, output_directory: Path, stride: int) -> None:
    """Write the lists of a corpus that has every `stride`th speaker of each set, and the trials between those."""
    ids = set()
    for name, utterances in read_sets(corpus).items():
        set_stride = min(stride, _MAX_BACKGROUND_STRIDE) if name == "background" else stride
        speakers = set(list_speakers(utterances)[::set_stride])
        selected = [utterance for utterance in utterances if utterance.speaker in speakers]
        write_data_directory(output_directory / name, selected)
        ids |= speakers | {utterance.id for utterance in selected}
    for name, id_column_count in (("trials", 2), ("people", 1)):
        lines = (corpus / name).read_text().splitlines(keepends=True)
        selected_lines = (line for line in lines if ids.issuperset(line.split()[:id_column_count]))
        (output_directory / name).write_text("".join(selected_lines))


def write_random_trials(
    path: Path, models: Sequence[str], tests: Sequence[str], models_per_test: int
) -> dict[str, list[str]]:
    """Write trials of each test against random models, the first labelled as its target. Return the tests by model."""
    rng = np.random.default_rng(0)
    tests_by_model: dict[str, list[str]] = {}
    with path.open("w") as file:
        for test in tests:
            for rank, model_index in enumerate(rng.permutation(len(models))[:models_per_test].tolist()):
                file.write(f"{models[model_index]} {test} {'nontarget' if rank else 'target'}\n")
                tests_by_model.setdefault(models[model_index], []).append(test)
    return tests_by_model


def write_set_trials(path: Path, sets: DataSets, models_per_test: int) -> dict[str, list[str]]:
    """Call `write_random_trials` with the enrolled speakers and the tests of `sets`."""
    tests = [utterance.id for utterance in sets["test"]]
    return write_random_trials(path, list_speakers(sets["enroll"]), tests, models_per_test)
