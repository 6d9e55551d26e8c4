"""The baseline of `extract-embeddings`: soundfile, soxr and a default onnxruntime session, one file at a time."""

import argparse
import math
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr

MODEL_RATE = 16_000
CHUNK_SECONDS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=0, help="0 is onnxruntime's default")
    parser.add_argument("--vad", action=argparse.BooleanOptionalAction, help="remove pauses with scubm's detector")
    parser.add_argument("model")
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output")
    options = parser.parse_args()
    if options.vad:
        from scubm_cli.embeddings.neural import NeuralConfig, remove_pauses

    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(options.model, session_options)
    input_name = session.get_inputs()[0].name
    embeddings = {}
    for line in (options.data_directory / "wav.scp").read_text().splitlines():
        utterance_id, path = line.split(maxsplit=1)
        samples, rate = soundfile.read(path, dtype="float32")
        if options.vad:
            samples = remove_pauses(samples * 32768, NeuralConfig().build_vad_front_end(rate)) / 32768
        chunks = np.array_split(samples, math.ceil(len(samples) / (CHUNK_SECONDS * rate)))
        vectors = [session.run(None, {input_name: soxr.resample(chunk, rate, MODEL_RATE)[None]})[0] for chunk in chunks]
        embeddings[utterance_id] = np.mean(vectors, axis=0).ravel()
    np.savez(options.output, **embeddings)


if __name__ == "__main__":
    main()
