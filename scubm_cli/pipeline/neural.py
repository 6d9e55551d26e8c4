"""Extraction of neural embeddings from a data directory."""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from scubm_cli.embeddings.neural import NeuralConfig, NeuralExtractor
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import compute_digest
from scubm_cli.io.audio.decoding import open_audio
from scubm_cli.io.data_directory import Utterance, estimate_duration, group_by_recording
from scubm_cli.io.embeddings import add_vectors, build_embedding_meta
from scubm_cli.io.features import add_utterances
from scubm_cli.io.text import compute_file_id
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory, UtteranceAudio, check_pipes_allowed, process_audio
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import warn_no_speech

_MIN_AUDIO_RATE = 4000
_MAX_QUEUED_CHUNKS = 16  # For each recording. It bounds the audio in memory.


@dataclass(frozen=True, kw_only=True)
class NeuralExtractionConfig:
    """The settings of `extract-embeddings`.

    Audio is decoded at `audio_rate` Hz or, if that is None, at its own rate up to the model's. Each utterance gets
    `copy_count` copies through simulated channels.
    """

    model: NeuralConfig
    audio: AudioConfig
    audio_rate: int | None
    copy_count: int
    seed: int


def _group_by_audio_rate(config: NeuralExtractionConfig, utterances: Sequence[Utterance]) -> dict[int, list[Utterance]]:
    """Return the utterances to decode at each rate. The decoder never upsamples, so the extractor does."""
    if config.audio_rate:
        return {config.audio_rate: list(utterances)}
    check_pipes_allowed(utterances, config.audio.allow_pipes)
    rate_by_id: dict[str, int] = {}
    for recording in group_by_recording(utterances):
        with suppress(InputError), open_audio(recording[0].source, recording[0].is_pipe) as stream:
            rate = min(max(stream.sample_rate, _MIN_AUDIO_RATE), config.model.sample_rate)
            rate_by_id |= {utterance.id: rate for utterance in recording}
    default_rate = next(iter(rate_by_id.values()), config.model.sample_rate)  # Decoding reports unreadable files.
    groups: dict[int, list[Utterance]] = {default_rate: []}
    for utterance in utterances:
        groups.setdefault(rate_by_id.get(utterance.id, default_rate), []).append(utterance)
    return groups


def extract_embeddings(
    config: NeuralExtractionConfig, model_path: Path, data: DataDirectory, context: StepContext
) -> str:
    """Write the embeddings of this shard's utterances under the ONNX model at `model_path`."""
    extractor = NeuralExtractor(model_path.read_bytes(), config.model, str(model_path))
    utterances = data.utterances[context.compute_shard_slice(list(map(estimate_duration, data.utterances)))]
    row_count = 1 + config.copy_count
    # The threads that decode recordings share one pool for the model, so that a long recording can use every core.
    pool = ThreadPoolExecutor(context.threads)
    queue_size = min(2 * context.threads, _MAX_QUEUED_CHUNKS)
    map_chunks = map if context.threads == 1 else partial(pool.map, buffersize=queue_size)

    def extract_batch(audio_rate: int, batch: list[UtteranceAudio]) -> Iterator[tuple[str, tuple[np.ndarray, int]]]:
        for audio in batch:
            id_checksum = zlib.crc32(audio.utterance.id.encode())
            copy_seeds = [(config.seed, copy_index, id_checksum) for copy_index in range(config.copy_count)]
            result = extractor.extract(audio, audio_rate, copy_seeds, map_chunks)
            if not audio.error:
                yield audio.utterance.id, result

    settings = asdict(config.model)
    meta = build_embedding_meta(compute_digest([compute_file_id(model_path), settings]), extractor.dim)
    results: dict[str, tuple[np.ndarray, int]] = {}
    with pool, context.create_archive({**meta, "neural": settings}) as writer:
        for audio_rate, group in _group_by_audio_rate(config, utterances).items():
            results.update(
                process_audio(config.audio, group, audio_rate, partial(extract_batch, audio_rate), writer, context)
            )
        add_vectors(writer, np.empty((0, extractor.dim)))
        add_utterances(writer, [], [], [], [], [])
        for utterance in utterances:
            if utterance.id in results:
                vectors, frame_count = results[utterance.id]
                add_vectors(writer, vectors)
                add_utterances(
                    writer,
                    ids=[utterance.id, *(f"{utterance.id}#copy{number}" for number in range(1, row_count))],
                    speakers=[utterance.speaker] * row_count,
                    genders=[utterance.gender] * row_count,
                    lengths=[frame_count] * row_count,
                    copies=range(row_count),
                )
    silent_ids = [utterance_id for utterance_id, (_, frame_count) in results.items() if not frame_count]
    warn_no_speech(silent_ids, "utterance")
    return (
        f"{format_count(len(results) * row_count, 'embedding')} of {format_count(extractor.dim, 'dimension')}, "
        f"{len(silent_ids)} with no speech, {len(utterances) - len(results)} skipped"
    )
