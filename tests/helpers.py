import contextlib
import io
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.special import logsumexp

from scubm_cli import main
from scubm_cli.corpora import voices
from scubm_cli.gmm.model import Gmm
from scubm_cli.io.archive import Archive

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
logging.getLogger("scubm_cli").addHandler(main.ConsoleHandler())


def get_shared_path(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}, outside data that is not part of the project")
    return SHARED / name


def invoke_scubm(*argv):
    """Run a command in this process: (status, standard output, standard error)."""
    stdout, stderr = io.StringIO(), io.StringIO()

    def run_subcommand():
        with main.scubm.make_context("scubm", [str(word) for word in argv]) as ctx:
            main.scubm.invoke(ctx)

    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        status = main.run_with_error_handling(run_subcommand)
    return status, stdout.getvalue(), stderr.getvalue()


def run_scubm(*argv):
    status, stdout, stderr = invoke_scubm(*argv)
    assert status == 0, stderr
    return stdout


def run_expecting_error(*argv):
    """Return the error message of a command that must fail, and must write no archive."""
    is_new_archive = str(argv[-1]).endswith(".h5") and not Path(argv[-1]).exists()
    status, stdout, stderr = invoke_scubm(*argv)
    assert status != 0
    assert "Error: " in stderr
    assert not stdout
    assert not (is_new_archive and Path(argv[-1]).exists())
    return stderr


def run_process(*argv, check=True, **settings):
    process = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **{"env": ENVIRONMENT, **settings})
    assert not check or process.returncode == 0, process.stderr
    assert "Traceback" not in process.stderr
    return process


def run_recipe(name, *argv, **settings):
    return run_process(ROOT / "recipes" / name / "run.sh", *argv, **settings)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_dataset(path, name):
    return Archive(Path(path), shard=True).read(name)


def read_trial_scores(path):
    return {
        (model, test): float(score) for model, test, score in map(str.split, run_scubm("export", path).splitlines())
    }


def synthesize_speech(seed=0, seconds=3.0, speaker=0):
    voice = voices.random_voice("fm"[speaker % 2], np.random.default_rng([9, speaker]))
    return voices.record(voice, seconds, np.random.default_rng([speaker, seed]))


def make_data_directory(directory, audio, **lists):
    """`audio` maps ids to samples at 8 kHz, or to the text of their wav.scp entries."""
    directory.mkdir(parents=True, exist_ok=True)
    lines = []
    for index, (name, source) in enumerate(audio.items()):
        if isinstance(source, np.ndarray):
            soundfile.write(directory / f"{index}.wav", source, 8000)
            source = directory / f"{index}.wav"
        lines.append(f"{name} {source}\n")
    (directory / "wav.scp").write_text("".join(lines))
    for name, text in lists.items():
        (directory / name).write_text(text)
    return directory


def make_random_gmm(rng, size, dim, spread=2.0):
    return Gmm(
        rng.dirichlet(np.full(size, 5.0)), spread * rng.standard_normal((size, dim)), rng.uniform(0.5, 1.5, (size, dim))
    )


def compute_reference_logliks(gmm, frames):
    """The float64 reference implementation: return weighted log-likelihoods, (frames, components)."""
    squares = (frames.astype(float)[:, None] - gmm.means) ** 2 / gmm.variances
    return np.log(gmm.weights) - (squares + np.log(2 * np.pi * gmm.variances)).sum(axis=2) / 2


def compute_reference_likelihood(gmm, frames):
    return logsumexp(compute_reference_logliks(gmm, frames), axis=1).mean()
