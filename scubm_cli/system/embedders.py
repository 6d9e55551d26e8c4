"""The two ways to compute the embedding of new audio: an ONNX model, and an i-vector extractor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scubm_cli.embeddings.ivector import IvectorExtractor
from scubm_cli.embeddings.neural import NeuralConfig, NeuralExtractor
from scubm_cli.errors import InputError
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.gmm.model import Gmm
from scubm_cli.io.archive import Archive
from scubm_cli.io.models import read_gmms
from scubm_cli.io.text import compute_file_id
from scubm_cli.speakers.recordings import IndexedUbm, compute_baum_welch_stats
from scubm_cli.system.node import ProvenanceWalk, require_input
from scubm_cli.system.recording import Recording, Side


@dataclass(frozen=True, eq=False)
class NeuralEmbedder:
    """The bytes of an ONNX `model`, as int8, with its `config`. Audio is decoded at `audio_rate` Hz."""

    model: np.ndarray
    config: NeuralConfig
    audio_rate: int

    @cached_property
    def _extractor(self) -> NeuralExtractor:
        return NeuralExtractor(self.model.tobytes(), self.config)

    def get_front_end(self, side: Side) -> FrontEnd:
        """Return the front end whose voice activity selects the speech."""
        return self.config.build_vad_front_end(self.audio_rate)

    def embed_recording(self, recording: Recording, side: Side) -> np.ndarray | None:
        """Return the embedding, (dim,), or None if there is no speech."""
        samples = recording.read_samples(self.audio_rate)
        vectors, frame_count = recording.memoize(self, lambda: self._extractor.extract([samples], self.audio_rate))
        return vectors[0] if frame_count else None


@dataclass(frozen=True, eq=False)
class IvectorEmbedder:
    """An i-vector extractor under `ubm`, with each side's `front_ends` and the `beams` of its statistics, in nats."""

    front_ends: dict[str, FrontEnd]
    beams: dict[str, float]
    ubm: Gmm
    subspace: np.ndarray
    posterior_scale: float

    @cached_property
    def _extractor(self) -> IvectorExtractor:
        return IvectorExtractor(self.subspace, self.posterior_scale)

    @cached_property
    def _ubm_by_side(self) -> dict[str, IndexedUbm]:
        return {side: IndexedUbm(0, self.ubm, beam) for side, beam in self.beams.items()}

    def get_front_end(self, side: Side) -> FrontEnd:
        """Return the front end that audio on `side` goes through."""
        return self.front_ends[side]

    def embed_recording(self, recording: Recording, side: Side) -> np.ndarray | None:
        """Return the i-vector, (rank,), or None if there is no speech."""
        frames = recording.compute_features(self.front_ends[side])
        if not len(frames):
            return None
        stats = compute_baum_welch_stats([frames], self._ubm_by_side[side])
        return self._extractor.extract_ivectors(stats.counts, stats.offsets)[0]


def _load_neural_embedder(enroll: Archive, tests: Archive) -> NeuralEmbedder:
    audio_rate = enroll.origin.options["audio_rate"]
    if not audio_rate or audio_rate != tests.origin.options["audio_rate"]:
        raise InputError(
            f"A system decodes all audio at one rate. Extract {enroll.path} and {tests.path} with one --audio-rate."
        )
    model_path = enroll.get_input_path("model")
    if not model_path.is_file() or compute_file_id(model_path) != enroll.origin.inputs["model"]["id"]:
        raise InputError(
            f"{model_path} is missing, or has changed since {enroll.path} was computed from it. "
            "Restore it, or run the recipe again."
        )
    return NeuralEmbedder(np.fromfile(model_path, np.int8), NeuralConfig(**enroll.meta["neural"]), audio_rate)


def _load_ivector_embedder(enroll: Archive, tests: Archive, walk: ProvenanceWalk) -> IvectorEmbedder:
    stats_by_side = {"enroll": require_input(enroll, "stats"), "test": require_input(tests, "stats")}
    extractor = require_input(enroll, "extractor")
    return IvectorEmbedder(
        front_ends={side: walk.get_front_end(stats) for side, stats in stats_by_side.items()},
        beams={side: stats.origin.options["beam"] for side, stats in stats_by_side.items()},
        ubm=read_gmms(require_input(stats_by_side["enroll"], "background"))[0],
        subspace=extractor.read("subspace"),
        posterior_scale=extractor.meta["posterior_scale"],
    )


def load_embedder(enroll: Archive, tests: Archive, walk: ProvenanceWalk) -> NeuralEmbedder | IvectorEmbedder:
    """Return what computed the embeddings archives `enroll` and `tests`."""
    match enroll.origin.command, tests.origin.command:
        case "extract-embeddings", "extract-embeddings":
            return _load_neural_embedder(enroll, tests)
        case "extract-ivectors", "extract-ivectors":
            return _load_ivector_embedder(enroll, tests, walk)
    raise InputError(
        f"The embeddings in {enroll.path} and {tests.path} cannot be computed for new audio: they were imported. "
        "Choose a system whose embeddings come from extract-embeddings or extract-ivectors."
    )
