"""Import of embeddings that other programs computed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.archive import compute_digest
from scubm_cli.io.embeddings import add_vectors, build_embedding_meta
from scubm_cli.io.features import add_utterances
from scubm_cli.io.text import check_id, compute_file_id, parse_gender, read_table
from scubm_cli.io.vector_files import list_npy_files, read_vectors
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.kaldi_import import compute_table_id
from scubm_cli.pipeline.progress import warn_no_speech


@dataclass(frozen=True, kw_only=True)
class EmbeddingImportConfig:
    """The settings of `import-embeddings`.

    With `subset`, the utterances are exactly those of utt2spk. With `allow_missing`, one of them may have no vector.
    """

    subset: bool
    allow_missing: bool


def compute_source_id(path: Path) -> str:
    """Return the content id of a file or directory that `read_vectors` reads."""
    if path.is_dir():
        return compute_digest({name: compute_file_id(file) for name, file in list_npy_files(path).items()})
    return compute_table_id(path)


def import_embeddings(
    config: EmbeddingImportConfig, source: Path, utt2spk: Path | None, spk2gender: Path | None, context: StepContext
) -> str:
    """Write the vectors at `source`. Without `utt2spk`, each utterance is its own speaker."""
    vector_by_id = read_vectors(source)
    speaker_by_id = read_table(utt2spk, check_id) if utt2spk else {name: name for name in vector_by_id}
    gender_by_speaker = read_table(spk2gender, parse_gender) if spk2gender else {}
    ids = sorted(speaker_by_id if config.subset else vector_by_id)
    if unlisted := [name for name in ids if name not in speaker_by_id]:
        raise InputError(
            f"{utt2spk} lacks {format_count(len(unlisted), 'utterance')}: {format_examples(unlisted)}. "
            "Add them, or pass --subset to import only those that it lists."
        )
    if missing := [name for name in ids if name not in vector_by_id]:
        cause = f"{source} has no embedding for {format_count(len(missing), 'utterance')}: {format_examples(missing)}."
        if not config.allow_missing:
            raise InputError(f"{cause} Its ids are such as {next(iter(vector_by_id))}, and must be those of {utt2spk}.")
        context.add_note(f"{cause} They count as having no speech.")

    zero_vector = np.zeros_like(next(iter(vector_by_id.values())))
    vectors = np.array([vector_by_id.get(name, zero_vector) for name in ids]).reshape(len(ids), len(zero_vector))
    has_speech = vectors.any(axis=1)  # Extractors write zeros for an utterance that they cannot process.
    warn_no_speech([ids[row] for row in np.flatnonzero(~has_speech) if ids[row] in vector_by_id], "utterance")
    speakers = [speaker_by_id[name] for name in ids]
    genders = [gender_by_speaker.get(speaker, "") for speaker in speakers]
    with context.create_archive(build_embedding_meta(None, len(zero_vector))) as writer:
        add_utterances(writer, ids, speakers, genders, has_speech, [0] * len(ids))
        add_vectors(writer, vectors)
    return f"{format_count(int(has_speech.sum()), 'embedding')} of {format_count(len(zero_vector), 'dimension')}"
