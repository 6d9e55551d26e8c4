"""Simulated embeddings and generated ONNX models."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from scubm_cli.embeddings.plda import Plda
from tests.helpers import run_scubm


def make_plda(rng, dim=8):
    within, between = (factor @ factor.T / dim for factor in rng.standard_normal((2, dim, dim)))
    return Plda(rng.standard_normal(dim), within + 0.05 * np.eye(dim), between + 0.05 * np.eye(dim))


def sample_embeddings(plda, counts, rng):
    """Return (vectors, speaker indices), with `counts[i]` recordings of speaker i."""
    speakers = np.repeat(np.arange(len(counts)), counts)
    means = rng.multivariate_normal(plda.mean, plda.between, len(counts))
    return means[speakers] + rng.multivariate_normal(np.zeros(len(plda.mean)), plda.within, len(speakers)), speakers


def import_vectors(path, vectors, speakers):
    """Write the archive `path`, whose utterance ids are its stem and the row number. Return `path`."""
    ids = [f"{path.stem}{row:04}" for row in range(len(vectors))]
    np.savez(path.with_suffix(".npz"), **dict(zip(ids, vectors, strict=True)))
    utt2spk = path.with_suffix(".utt2spk")
    utt2spk.write_text("".join(f"{name} s{speaker}\n" for name, speaker in zip(ids, speakers, strict=True)))
    run_scubm("import-embeddings", "--utt2spk", utt2spk, path.with_suffix(".npz"), path)
    return path


def write_model(path, input_shape, nodes, outputs=("embedding",), **constants):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def write_fbank_model(path, bin_count=80):
    """Write a model whose embedding is the mean square of each filter bank."""
    nodes = [
        helper.make_node("Mul", ["input", "input"], ["squares"]),
        helper.make_node("ReduceMean", ["squares"], ["embedding"], axes=[1], keepdims=0),
    ]
    return write_model(path, [1, "frames", bin_count], nodes)


def write_waveform_model(path):
    """Write a model whose embedding is the waveform's maximum, and its length in samples."""
    nodes = [
        helper.make_node("ReduceMax", ["input"], ["peak"], axes=[1], keepdims=0),
        helper.make_node("Shape", ["input"], ["shape"]),
        helper.make_node("Gather", ["shape", "time_axis"], ["length"]),
        helper.make_node("Cast", ["length"], ["sample_count"], to=TensorProto.FLOAT),
        helper.make_node("Concat", ["peak", "sample_count"], ["embedding"], axis=0),
    ]
    return write_model(path, [1, "samples"], nodes, time_axis=np.array([1]))
