"""Neural speaker embeddings from an ONNX model, whose input is a waveform or Kaldi filter banks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import batched
from types import ModuleType

import numpy as np
import soxr

from scubm_cli.errors import InputError, format_count
from scubm_cli.frontend.settings import FrontEnd

_FULL_SCALE = 32768
_FRAMES_PER_SECOND = 100
_VAD_WINDOW_SECONDS = 300  # At most twice this much audio is in memory.
_MIN_CHUNK_SECONDS = 1.0  # Shorter speech is repeated, since convolutions and pooling need some context.
_REMOTE_PROVIDER = "AzureExecutionProvider"


@dataclass(frozen=True, kw_only=True)
class NeuralConfig:
    """How audio is prepared for a model. `extract-embeddings --help` describes each field."""

    sample_rate: int = 16_000
    vad: bool = True
    vad_margin_ms: float = 50.0
    chunk_seconds: float = 60.0
    output_name: str | None = None
    num_mel_bins: int = 80
    window_type: str = "hamming"
    low_freq: float = 20.0
    high_freq: float = 0.0
    snip_edges: bool = True
    fbank_scale: float = 32768.0
    subtract_mean: bool = True

    def __post_init__(self) -> None:
        nyquist = self.sample_rate / 2
        top_freq = self.high_freq if self.high_freq > 0 else nyquist + self.high_freq
        if not 0 <= self.low_freq < top_freq <= nyquist:
            raise InputError(
                f"Expected --low-freq < --high-freq <= {nyquist:g} Hz (half of --sample-rate), "
                f"got a band from {self.low_freq:g} to {top_freq:g} Hz."
            )

    def build_vad_front_end(self, audio_rate: int) -> FrontEnd:
        """Return the front end whose voice activity selects the speech in audio at `audio_rate` Hz."""
        return FrontEnd(sample_rate=audio_rate, vad=FrontEnd.vad if self.vad else 0, vad_margin_ms=self.vad_margin_ms)


def _import_optional(module_name: str) -> ModuleType:
    try:
        return import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"Neural embeddings need the module {module_name}. Install it with: pip install 'scubm[neural]'"
        ) from error


def compute_fbank(samples: np.ndarray, config: NeuralConfig) -> np.ndarray:
    """Return Kaldi's log filter banks, (frame_count, num_mel_bins), of 16-bit-scale `samples`, without dither."""
    kaldi_fbank = _import_optional("kaldi_native_fbank")
    options = kaldi_fbank.FbankOptions()
    options.frame_opts.samp_freq = config.sample_rate
    options.frame_opts.dither = 0
    options.frame_opts.window_type = config.window_type
    options.frame_opts.snip_edges = config.snip_edges
    options.mel_opts.num_bins = config.num_mel_bins
    options.mel_opts.low_freq = config.low_freq
    options.mel_opts.high_freq = config.high_freq
    fbank = kaldi_fbank.OnlineFbank(options)
    scaled_samples = samples * (config.fbank_scale / _FULL_SCALE)
    fbank.accept_waveform(config.sample_rate, scaled_samples.data)  # A memoryview converts faster than a list or array.
    fbank.input_finished()
    frames = np.array([fbank.get_frame(index) for index in range(fbank.num_frames_ready)], np.float32)
    return frames - frames.mean(axis=0) if config.subtract_mean else frames


def _iter_windows(blocks: Iterable[np.ndarray], window_size: int) -> Iterator[np.ndarray]:
    """Regroup sample `blocks` into windows of `window_size` samples. The last also takes the remainder."""
    buffer = [np.empty(0, np.float32)]
    sample_count = 0
    for block in blocks:
        buffer.append(block)
        sample_count += len(block)
        while sample_count >= 2 * window_size:
            window, remainder = np.split(np.concatenate(buffer, dtype=np.float32), [window_size])
            yield window
            buffer = [remainder]
            sample_count = len(remainder)
    yield np.concatenate(buffer, dtype=np.float32)


def remove_pauses(samples: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    """Return the 16-bit-scale `samples` of the frames that the voice activity of `front_end` keeps."""
    from scubm_cli.frontend.spectra import compute_band_energies  # Without VAD, numba's import is not needed.
    from scubm_cli.frontend.vad import find_activity

    activity = find_activity(compute_band_energies([samples], front_end), front_end)
    starts = activity.frame_indices[activity.is_speech] * front_end.step + (front_end.window - front_end.step) // 2
    indices = (starts[:, None] + np.arange(front_end.step)).ravel()
    return samples[indices[indices < len(samples)]]


class NeuralExtractor:
    """Computes embeddings with the serialized ONNX `model`. Errors call it `name`. Threads may share an instance.

    Attributes:
        dim: The embedding dimension.
    """

    def __init__(self, model: bytes, config: NeuralConfig, name: str = "The model") -> None:
        runtime = _import_optional("onnxruntime")
        self._config = config
        self._name = name
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # Callers run chunks in parallel, so results do not depend on threads.
        options.log_severity_level = 4  # Errors are raised, so they need no logging.
        providers = [provider for provider in runtime.get_available_providers() if provider != _REMOTE_PROVIDER]
        try:
            self._session = runtime.InferenceSession(model, options, providers)
        except Exception as error:  # The runtime's exceptions have no narrower base class.
            raise InputError(f"{name} is not a self-contained ONNX model that onnxruntime loads: {error}") from None
        self._input = self._check_input()
        self._output_name = self._select_output()
        noise = 1000 * np.random.default_rng(0).standard_normal(2 * config.sample_rate, np.float32)
        self.dim = len(self._run_model(noise))
        if (other_dim := len(self._run_model(noise[: config.sample_rate]))) != self.dim:
            raise InputError(
                f"{name} gives {self.dim} values for 2 s of audio and {other_dim} for 1 s, expected one embedding. "
                "Export the model with its pooling layer."
            )

    def _check_input(self) -> tuple[str, int]:
        """Return the name and the rank of the model's only input."""
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) not in (2, 3):
            actual = ", ".join(f"{node.name} {node.shape}" for node in inputs)
            raise InputError(
                f"{self._name} has {format_count(len(inputs), 'input')} ({actual}), expected one: a waveform "
                "[batch, samples] or filter banks [batch, frames, bins]."
            )
        shape = inputs[0].shape
        if len(shape) == 3 and isinstance(shape[2], int) and shape[2] != self._config.num_mel_bins:
            raise InputError(
                f"{self._name} takes {shape[2]} filter banks, but --num-mel-bins is {self._config.num_mel_bins}."
            )
        return inputs[0].name, len(shape)

    def _select_output(self) -> str:
        names = [node.name for node in self._session.get_outputs()]
        selected = self._config.output_name or (names[0] if len(names) == 1 else None)
        if selected is None or selected not in names:
            raise InputError(f"{self._name} has the outputs {', '.join(names)}. Give the embedding's as --output-name.")
        return selected

    def _run_model(self, samples: np.ndarray) -> np.ndarray:
        input_name, rank = self._input
        model_input = samples / _FULL_SCALE if rank == 2 else compute_fbank(samples, self._config)
        try:
            (output,) = self._session.run([self._output_name], {input_name: model_input[None]})
        except Exception as error:
            raise InputError(
                f"{self._name} fails on a float32 input of shape {model_input[None].shape}: {error}"
            ) from None
        if not np.isfinite(output).all():
            raise InputError(f"{self._name} gives NaN or infinity. Check that the options are those of the model.")
        return np.ravel(output)

    def _embed_chunk(self, samples: np.ndarray, audio_rate: int, copy_seed: Sequence[int] | None) -> np.ndarray:
        if copy_seed is not None:
            from scubm_cli.embeddings.augmentation import simulate_waveform_channel  # scipy.fft is slow to import.

            samples = simulate_waveform_channel(samples, audio_rate, np.random.default_rng(copy_seed))
        samples = np.resize(samples, max(len(samples), round(_MIN_CHUNK_SECONDS * audio_rate)))
        if audio_rate != self._config.sample_rate:
            samples = soxr.resample(samples, audio_rate, self._config.sample_rate)
        return self._run_model(samples)

    def _iter_speech_chunks(self, blocks: Iterable[np.ndarray], audio_rate: int) -> Iterator[np.ndarray]:
        front_end = self._config.build_vad_front_end(audio_rate)
        for window in _iter_windows(blocks, _VAD_WINDOW_SECONDS * audio_rate):
            speech = remove_pauses(window, front_end) if self._config.vad else window
            if len(speech):
                chunks = np.array_split(speech, math.ceil(len(speech) / (self._config.chunk_seconds * audio_rate)))
                yield from (chunk for chunk in chunks if np.ptp(chunk) > 0)

    def extract(
        self,
        blocks: Iterable[np.ndarray],
        audio_rate: int,
        copy_seeds: Sequence[Sequence[int]] = (),
        map_function: Callable[..., Iterable] = map,
    ) -> tuple[np.ndarray, int]:
        """Return one utterance's embeddings, (1 + copy count, dim), and its count of 10 ms speech frames.

        An embedding is the duration-weighted mean over chunks of speech, or zero if there is no speech.

        Args:
            blocks: Consecutive samples on the 16-bit scale.
            audio_rate: Their rate in Hz. They are resampled to the model's.
            copy_seeds: The seed of each additional copy through a simulated channel.
            map_function: An order-preserving `map`, such as a thread pool's, that runs each copy of each chunk.
        """

        def run_task(task: tuple[np.ndarray, Sequence[int] | None]) -> tuple[int, np.ndarray]:
            chunk, seed = task
            return len(chunk), self._embed_chunk(chunk, audio_rate, seed)

        seeds = [None, *copy_seeds]
        tasks = ((chunk, seed) for chunk in self._iter_speech_chunks(blocks, audio_rate) for seed in seeds)
        sums = np.zeros((len(seeds), self.dim))
        sample_count = 0
        for chunk_results in batched(map_function(run_task, tasks), len(seeds), strict=True):
            lengths, embeddings = zip(*chunk_results, strict=True)
            sums += lengths[0] * np.array(embeddings, float)
            sample_count += lengths[0]
        frame_count = math.ceil(sample_count * _FRAMES_PER_SECOND / audio_rate)
        return (sums / max(sample_count, 1)).astype(np.float32), frame_count
