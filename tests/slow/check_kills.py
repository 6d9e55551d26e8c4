"""A recipe killed repeatedly gives the results of an uninterrupted run."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import SYSTEMS
from tests.helpers import ENVIRONMENT, ROOT, read_trial_scores, run_recipe


@pytest.mark.parametrize("jobs", [1, 2])
def test_twenty_kills_change_no_score(jobs):
    options = ["--systems", SYSTEMS, "--nj", str(jobs), "--threads", "1"]
    start_time = time.monotonic()
    run_recipe("demo", "--exp", "uninterrupted", *options)
    max_lifetime = (time.monotonic() - start_time) / 6
    rng = np.random.default_rng(0)
    kill_count = 0
    round_count = 0
    while kill_count < 20:  # A round that ends too soon is checked, and another starts.
        exp = Path(f"killed{round_count}")
        status = None
        round_count += 1
        while status is None:
            argv = ROOT / "recipes/demo/run.sh", "--exp", exp, *options
            process = subprocess.Popen(argv, env=ENVIRONMENT, stderr=subprocess.DEVNULL, start_new_session=True)
            try:
                status = process.wait(rng.uniform(0.5, max_lifetime) if kill_count < 20 else None)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                kill_count += 1
        assert status == 0
        for path in Path("uninterrupted/scores").iterdir():
            assert read_trial_scores(exp / "scores" / path.name) == read_trial_scores(path)
        assert (exp / "results.json").read_text() == Path("uninterrupted/results.json").read_text()
        assert not [path for path in exp.rglob(".*") if path.suffix in (".partial", ".checkpoint")]
