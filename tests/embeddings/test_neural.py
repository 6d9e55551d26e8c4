"""extract-embeddings, with generated ONNX models and synthetic speech."""

import sys
import threading

import numpy as np
import pytest
import soundfile
import soxr
from onnx import helper

from scubm_cli.embeddings import neural
from scubm_cli.embeddings.neural import NeuralConfig, NeuralExtractor
from tests.embeddings.simulation import write_fbank_model, write_model, write_waveform_model
from tests.helpers import (
    ROOT,
    get_shared_path,
    make_data_directory,
    read_dataset,
    run_expecting_error,
    run_scubm,
    synthesize_speech,
)


def compute_reference_fbank(samples, window):
    """The float64 reference implementation of `compute-fbank-feats --dither=0 --num-mel-bins=80` at 16 kHz."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * window, 512)) ** 2
    mels = np.log1p(np.fft.rfftfreq(512, 1 / 16_000) / 700)
    edges = np.linspace(np.log1p(20 / 700), mels[-1], 82)
    filters = np.maximum(1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0]), 0)
    return np.log(np.maximum(power @ filters, np.finfo(np.float32).eps))


def extract_vectors(directory, model, audio, *options):
    data = make_data_directory(directory / "data", audio)
    run_scubm("extract-embeddings", *options, model, data, directory / "e.h5")
    return read_dataset(directory / "e.h5", "vectors")


@pytest.mark.parametrize(
    ("name", "window", "scale"), [("wespeaker", np.hamming(400), 1.0), ("3d-speaker", np.hanning(400) ** 0.85, 2**-15)]
)
def test_model_input_is_kaldi_filter_banks(tmp_path, name, window, scale):
    samples = (np.random.default_rng(0).standard_normal(32_000) * np.geomspace(1, 3000, 32_000)).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 16_000)
    options = "--no-vad", "--config", ROOT / "conf" / f"{name}.conf"
    actual = extract_vectors(tmp_path, write_fbank_model(tmp_path / "m.onnx"), {"a": tmp_path / "a.wav"}, *options)
    np.testing.assert_allclose(actual[0], compute_reference_fbank(samples * scale, window).var(axis=0), rtol=1e-3)


def test_each_recording_is_resampled_from_its_own_rate(tmp_path):
    audio = {}
    for name, rate, frequency in [("a", 8000, 500), ("b", 44_100, 6100), ("c", 8000, 900)]:
        audio[name] = tmp_path / f"{name}.wav"
        tone = np.sin(2 * np.pi * frequency * np.arange(2 * rate) / rate)
        soundfile.write(audio[name], np.hanning(2 * rate) * tone / 2, rate)
    model = write_waveform_model(tmp_path / "m.onnx")
    np.testing.assert_allclose(extract_vectors(tmp_path, model, audio, "--no-vad"), [[0.5, 32_000]] * 3, rtol=0.02)
    assert extract_vectors(tmp_path, model, audio, "--no-vad", "--audio-rate", 8000)[1, 0] < 0.01


def test_pauses_are_removed(tmp_path):
    speech = synthesize_speech()
    pause = np.random.default_rng(0).normal(0, speech.std() / 1000, 80_000).astype(speech.dtype)
    audio = {"a": speech, "b": np.concatenate([pause, speech, pause]), "c": np.zeros(8000)}
    vectors = extract_vectors(tmp_path, write_waveform_model(tmp_path / "m.onnx"), audio)
    assert vectors[1, 1] == pytest.approx(vectors[0, 1], rel=0.2)
    assert read_dataset(tmp_path / "e.h5", "lengths")[2] == 0


def test_long_recordings_are_streamed_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(neural, "_VAD_WINDOW_SECONDS", 10)
    model = write_waveform_model(tmp_path / "m.onnx").read_bytes()
    extractor = NeuralExtractor(model, NeuralConfig(vad=False, chunk_seconds=5))
    blocks = iter(np.random.default_rng(0).normal(0, 1000, (60, 16_000)))
    vectors, frame_count = extractor.extract(blocks, 16_000)
    assert (vectors[0, 1], frame_count) == (80_000, 6000)

    blocks = iter(np.ones((60, 10)))
    next(neural._iter_windows(blocks, 100))
    assert len(list(blocks)) == 40


def test_shards_and_threads_give_the_same_copies(tmp_path):
    model = write_fbank_model(tmp_path / "m.onnx")
    audio = {"a": synthesize_speech(0), "b": synthesize_speech(1)}
    expected = extract_vectors(tmp_path, model, audio, "--copies", 1, "--threads", 2)
    assert not np.allclose(expected[0], expected[1], rtol=0.01)
    shards = [tmp_path / f"{job}.h5" for job in (1, 2, 3)]
    for job, shard in enumerate(shards, 1):
        run_scubm("extract-embeddings", "--copies", 1, "--job", f"{job}/3", model, tmp_path / "data", shard)
    run_scubm("merge", *shards, tmp_path / "merged.h5")
    np.testing.assert_array_equal(read_dataset(tmp_path / "merged.h5", "vectors"), expected)
    assert read_dataset(tmp_path / "merged.h5", "utterances").tolist() == [b"a", b"a#copy1", b"b", b"b#copy1"]


def test_chunks_of_one_recording_run_in_parallel_with_the_same_result(tmp_path, monkeypatch):
    model = write_fbank_model(tmp_path / "m.onnx")
    audio = {"a": np.concatenate([synthesize_speech(seed) for seed in range(4)])}
    options = "--chunk-seconds", 2, "--copies", 1
    expected = extract_vectors(tmp_path, model, audio, *options, "--threads", 1)
    barrier = threading.Barrier(2, timeout=60)
    embed_chunk = NeuralExtractor._embed_chunk

    def embed_after_barrier(*arguments):
        barrier.wait()
        return embed_chunk(*arguments)

    monkeypatch.setattr(NeuralExtractor, "_embed_chunk", embed_after_barrier)
    np.testing.assert_array_equal(extract_vectors(tmp_path, model, audio, *options, "--threads", 2), expected)


def test_bad_audio_is_an_error_unless_skipped(tmp_path):
    model = write_fbank_model(tmp_path / "m.onnx")
    assert len(extract_vectors(tmp_path, model, {"a": synthesize_speech(), "b": model}, "--skip-bad")) == 1
    assert "--skip-bad" in run_expecting_error("extract-embeddings", model, tmp_path / "data", tmp_path / "bad.h5")


def test_unsuitable_models_are_rejected(tmp_path, monkeypatch):
    data = make_data_directory(tmp_path / "data", {"a": synthesize_speech()})
    model = tmp_path / "m.onnx"

    def read_error(*options):
        return run_expecting_error("extract-embeddings", *options, model, data, tmp_path / "e.h5")

    model.write_text("not a model")
    assert "not a self-contained ONNX model" in read_error()
    write_fbank_model(model, 40)
    assert "takes 40 filter banks, but --num-mel-bins is 80" in read_error()
    nodes = [helper.make_node("Identity", ["input"], ["frames"]), helper.make_node("Log", ["input"], ["logs"])]
    write_model(model, [1, "samples"], nodes, ["frames", "logs"])
    assert "--output-name" in read_error()
    assert "pooling layer" in read_error("--output-name", "frames")
    assert "NaN" in read_error("--output-name", "logs")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "scubm[neural]" in read_error()


def test_ge2e_separates_real_speakers():
    extractor = NeuralExtractor(get_shared_path("models/ge2e.onnx").read_bytes(), NeuralConfig())
    speaker_directories = sorted(get_shared_path("corpora/LibriSpeech/test-clean").iterdir())[:3]
    vectors = []
    for directory in speaker_directories:
        for path in sorted(directory.rglob("*.flac"))[:2]:
            samples, rate = soundfile.read(path, dtype="int16")
            vectors.append(extractor.extract([soxr.resample(samples, rate, 8000)], 8000)[0][0])
    similarities = np.array(vectors) @ np.array(vectors).T - np.eye(6)
    assert similarities.argmax(axis=1).tolist() == [1, 0, 3, 2, 5, 4]
