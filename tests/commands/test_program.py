import os
import pty
import re
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from scubm_cli import __version__, commands
from tests.helpers import ENVIRONMENT, ROOT, invoke_scubm, read_trial_scores, run_process, run_scubm


@pytest.mark.parametrize("name", commands.SUMMARIES)
def test_help_has_an_example_and_a_config_option(name):
    assert re.search(r"(?s)--config.*Example:", run_scubm(name, "--help"))


def test_version_and_completion():
    assert __version__ in run_scubm("--version")
    for argv, word_index, expected in (("scubm extract-f", "1", "extract-feats"), ("scubm score --to", "2", "--top")):
        environment = {**ENVIRONMENT, "_SCUBM_COMPLETE": "bash_complete", "COMP_WORDS": argv, "COMP_CWORD": word_index}
        assert run_process("scubm", env=environment).stdout == f"plain,{expected}\n"


def test_quiet_suppresses_the_summary(demo):
    argv = "map-adapt", demo.ubm, demo.enroll, "m.h5"
    assert "32 models" in invoke_scubm(*argv)[2]
    assert invoke_scubm("--quiet", *argv) == invoke_scubm(*argv, "--quiet") == (0, "", "")


def test_a_closed_pipe_is_quiet(demo):
    process = run_process("bash", "-c", 'scubm export "$0" | head -n 1', demo.enroll)
    assert (process.stdout, process.stderr) == ("voice32-enroll0  [\n", "")


def test_a_terminal_gets_a_progress_bar(demo):
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 80))
    subprocess.run(
        ["scubm", "extract-feats", demo.data / "enroll", "f.h5"], stderr=slave_fd, env=ENVIRONMENT, check=True
    )
    assert b"0/32" in os.read(master_fd, 9999)


def test_commands_load_only_what_they_need(demo):
    def trace_imports(*argv):
        return run_process(sys.executable, "-X", "importtime", "-m", "scubm_cli", *argv).stderr

    assert "numpy" not in trace_imports("--help")
    for argv in (
        ["validate", demo.data / "enroll"],
        ["eval-det", "--resamples", 0, demo.trials, demo.scores],
        ["cluster", "--by", "warp", demo.warps, "c.h5"],
        ["export", demo.scubm],
    ):
        assert not re.search(r"\| +(numba|matplotlib|scipy\.signal)$", trace_imports(*argv), re.MULTILINE)
    kernel_imports = trace_imports("extract-feats", demo.data / "enroll", "f.h5")
    assert not re.search(r"\| +(matplotlib|scipy\.signal)$", kernel_imports, re.MULTILINE)


def test_the_command_reference_is_current():
    generated = run_process(sys.executable, ROOT / "scripts/command_reference.py").stdout
    assert generated == (ROOT / "docs/commands.md").read_text(), "run scripts/command_reference.py > docs/commands.md"


def test_the_python_examples_run():
    examples, scope = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text()), {}
    exec("\n".join(examples), scope)
    assert scope["scores"].argmax() == 0
    assert scope["result"]["eer"] < 0.25


def test_the_manuals_system_by_hand_equals_the_recipes(demo):
    script = re.search(r"(?s)```sh\ndata=\S+\n(.*?)```", (ROOT / "docs/recipes.md").read_text())[1]
    Path("data").symlink_to(demo.data)
    run_process("bash", "-ec", f"data=data\n{script}")
    assert read_trial_scores("hand/scores.h5") == read_trial_scores(demo.exp / "scores/sc-mllr.h5")
