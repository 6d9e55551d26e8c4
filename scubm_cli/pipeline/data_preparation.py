"""The workflow of `prepare-data`: read a corpus, sample its trials, and write its data directories."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from scubm_cli.corpora.checks import find_shared_recordings, is_pair_protocol
from scubm_cli.corpora.corpus import Corpus, sample_trials
from scubm_cli.corpora.custom import read_custom
from scubm_cli.corpora.demo import synthesize_demo
from scubm_cli.corpora.external import (
    add_adaptation_audio,
    check_development_corpus,
    replace_background,
    separate_background_ids,
)
from scubm_cli.corpora.librispeech import read_librispeech
from scubm_cli.corpora.prepared_directory import reserve_directory, write_corpus
from scubm_cli.corpora.sre01 import Sre01Config, read_sre01
from scubm_cli.corpora.sre04 import Sre04Config, read_sre04
from scubm_cli.corpora.voxceleb import VoxCelebConfig, read_voxceleb
from scubm_cli.errors import InputError, format_count

log = logging.getLogger(__name__)

Layout = Literal["custom", "demo", "librispeech", "sre04", "sre01", "voxceleb"]


@dataclass(frozen=True)
class DataPreparationConfig:
    """Which corpus to read, and how to sample its trials."""

    layout: Layout
    corpus_directory: Path | None = None  # Required for every layout except "demo".
    seed: int = 0
    impostor_count: int | None = None  # Non-target trials to keep per test, with one target. None keeps all trials.
    background_directory: Path | None = None  # Replaces the corpus's own background.
    development_directory: Path | None = None  # A custom corpus of other people, for calibration.
    has_unrelated_ids: bool = False  # Equal speaker ids in those two and the corpus name different people.
    adapt_directory: Path | None = None  # Audio for domain adaptation.
    sre04: Sre04Config = field(default_factory=Sre04Config)
    sre01: Sre01Config = field(default_factory=Sre01Config)
    voxceleb: VoxCelebConfig = field(default_factory=VoxCelebConfig)


def _load_corpus(config: DataPreparationConfig, output_directory: Path) -> Corpus:
    if config.layout == "demo":
        return synthesize_demo(output_directory, config.seed)
    if config.corpus_directory is None:
        raise InputError(f"The layout {config.layout} needs a corpus directory.")
    needs_background = config.background_directory is None
    match config.layout:
        case "custom":
            return read_custom(config.corpus_directory, np.random.default_rng(config.seed), needs_background)
        case "librispeech":
            return read_librispeech(config.corpus_directory, np.random.default_rng(config.seed), needs_background)
        case "sre04":
            return read_sre04(config.corpus_directory, config.sre04, needs_background)
        case "sre01":
            return read_sre01(config.corpus_directory, config.sre01, needs_background)
        case "voxceleb":
            return read_voxceleb(config.corpus_directory, config.voxceleb)


def _mark_utterance_pairs(corpus: Corpus) -> Corpus:
    """Also recognise the pairs whose enroll directory has no speaker ids, by the recordings that it shares."""
    sets = {"enroll": corpus.enroll, "test": corpus.test}
    if not corpus.is_utterance_pairs and is_pair_protocol(sets) and any(find_shared_recordings(sets)):
        return replace(corpus, is_utterance_pairs=True)
    return corpus


def _add_external_speech(config: DataPreparationConfig, corpus: Corpus) -> tuple[Corpus, Corpus | None]:
    """Return `corpus` and the development corpus, if any, with the same background and adaptation audio."""
    foreign_corpora = []  # Those whose ids were assigned independently of the background's.
    development = None
    if config.background_directory:
        corpus = replace_background(corpus, config.background_directory)
        foreign_corpora.append(corpus)
    if config.adapt_directory:
        corpus = add_adaptation_audio(corpus, config.adapt_directory)
    if directory := config.development_directory:
        development = read_custom(directory, np.random.default_rng(config.seed), needs_background=False)
        check_development_corpus(development, corpus, config.has_unrelated_ids)
        foreign_corpora.append(development)
        skipped = {str(directory / path): reason for path, reason in development.skipped.items()}
        corpus = replace(corpus, skipped={**corpus.skipped, **skipped})
    if foreign_corpora:
        background = separate_background_ids(corpus.background, foreign_corpora, config.has_unrelated_ids)
        corpus = replace(corpus, background=background)
    return corpus, development and replace(development, background=corpus.background, adapt=corpus.adapt)


def prepare_corpus(config: DataPreparationConfig, output_directory: Path) -> None:
    """Write the data directories background, enroll and test, and the trial lists, to `output_directory`.

    A development corpus goes in its subdirectory `dev`, with the same layout.
    """
    reserve_directory(output_directory)
    corpus, development = _add_external_speech(config, _load_corpus(config, output_directory))
    if not corpus.background:
        raise InputError(
            f"{config.corpus_directory} has no background speech, since the trials name all of its speakers. "
            "Add speakers that are in no trial, such as VoxCeleb's development set, or pass --background."
        )
    if corpus.trials.spoof_count:
        log.warning("Leaving out %s.", format_count(corpus.trials.spoof_count, "spoofed trial"))
    if config.impostor_count:
        trials = sample_trials(corpus.trials, config.impostor_count, np.random.default_rng(config.seed))
        corpus = replace(corpus, trials=trials)
    write_corpus(output_directory, _mark_utterance_pairs(corpus))
    if development:
        reserve_directory(output_directory / "dev")
        write_corpus(output_directory / "dev", _mark_utterance_pairs(development))
    log.info(
        "prepare-data: %s, %s, %s and %s.",
        format_count(len(corpus.background), "background utterance"),
        format_count(len(corpus.trials.models), "model"),
        format_count(len(corpus.trials.tests), "test"),
        format_count(len(corpus.trials), "trial"),
    )
