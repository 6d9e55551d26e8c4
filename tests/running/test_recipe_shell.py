"""Inside a recipe, `scubm` behaves as it does at a prompt."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ENVIRONMENT, ROOT, make_data_directory, run_process, run_recipe, synthesize_speech, wait_until

# The driver with no data step and no report. It sources system.sh.
RECIPE = f"""source "{ROOT}/recipes/driver.sh"
parse_options --corpus data --exp exp "$@"
resolve_options
start_runner
source ./system.sh
stop_runner
"""


@pytest.fixture(autouse=True)
def create_recipe(use_temporary_working_directory):
    Path("run.sh").write_text(RECIPE)
    make_data_directory(Path("data").absolute(), {f"u{seed}": synthesize_speech(seed) for seed in range(2)})


def run_system(script, *options, **settings):
    Path("system.sh").write_text(script)
    return run_process("bash", "run.sh", *options, timeout=100, **settings)


def test_background_jobs_share_steps_and_a_bare_wait_returns():
    script = "scubm extract-feats data a.h5 & scubm extract-feats data a.h5 & scubm extract-feats data b.h5; wait"
    stderr = run_system(script, "--force").stderr
    assert stderr.count("extract-feats:") == 2
    assert "2 steps ran, and 0 were" in stderr


def test_streams_global_options_and_exit_status():
    process = run_system(
        """scubm -q extract-feats data quiet.h5
        scubm extract-feats data logged.h5 >log 2>&1
        scubm info quiet.h5 | cat >piped
        echo "$(scubm --version)" >version
        scubm -q eval-det <(printf 'm a target\\nm b nontarget\\n') /dev/stdin <<<$'m a 1\\nm b 0' >result
        scubm info data/wav.scp 2>/dev/null || echo "status $?"
        scubm nonesuch 2>/dev/null & wait $! || echo "status $?"
        """
    )
    assert process.stdout == "status 1\nstatus 2\n"
    assert "extract-feats:" not in process.stderr
    assert "extract-feats:" in Path("log").read_text()
    assert "extract-feats" in Path("piped").read_text()
    assert Path("version").read_text().startswith("scubm")
    assert "EER" in Path("result").read_text()


def test_commands_see_the_working_directory_environment_and_umask():
    run_system(
        """mkdir sub; cd sub; export EXPORTED=1; umask 077
        PREFIXED=2 scubm launch-local x.log echo '$EXPORTED$PREFIXED' '>first'
        unset EXPORTED
        scubm launch-local x.log echo '$EXPORTED$PREFIXED' '>second'
        """
    )
    assert [Path("sub", name).read_text() for name in ("first", "second")] == ["12\n", "\n"]
    assert Path("sub/first").stat().st_mode & 0o777 == 0o600


def test_only_a_startup_variable_makes_a_plain_command_start_a_process():
    script = "scubm launch-local x.log true; export OTHER=1; scubm launch-local x.log true"
    profiled = run_system(script, env={**ENVIRONMENT, "PYTHONPROFILEIMPORTTIME": "1"})
    assert profiled.stderr.count(" scubm_cli.main\n") == 1
    assert " scubm_cli.main\n" in run_system("PYTHONPROFILEIMPORTTIME=1 scubm launch-local x.log true").stderr


def test_a_repeated_step_notices_a_deleted_output_and_an_edited_input():
    step = "scubm extract-feats data a.h5\n"
    script = f"{step}{step}rm a.h5\n{step}echo u0 data/0.wav >data/wav.scp\n{step}"
    assert run_system(script).stderr.count("extract-feats:") == 3


def test_a_usage_error_names_the_file_and_line():
    process = run_system('extract() { scubm extract-feats "$@" data a.h5; }\n\nextract --cepz 3\n', check=False)
    assert process.returncode == 2
    assert "--cepz" in process.stderr
    assert "at ./system.sh, line 1\n  at ./system.sh, line 3\n" in process.stderr


@pytest.mark.parametrize(
    ("suffix", "signal_number"),
    [
        ("", signal.SIGINT),
        ("", signal.SIGKILL),
        (">log", signal.SIGTERM),
        ("& wait", signal.SIGINT),
        ("& wait", signal.SIGKILL),
        ("& until [[ -e started ]]; do sleep 0.1; done; kill $!; until [[ -e cancelled ]]; do sleep 0.1; done", 0),
    ],
)
def test_a_signal_cancels_the_jobs(suffix, signal_number):
    Path("site.sh").write_text("trap 'touch cancelled; exit' TERM; sleep 100 & touch started; wait")
    Path("system.sh").write_text(f"scubm extract-feats data a.h5 {suffix}")
    process = subprocess.Popen(
        ["bash", "run.sh", "--cmd", "bash site.sh"],
        env=ENVIRONMENT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(Path("started").exists)
    os.kill(process.pid, signal_number)
    assert bool(process.wait(60)) == bool(signal_number)
    wait_until(Path("cancelled").exists)


@pytest.mark.parametrize("launcher", ["scubm launch-local", "bash site.sh"])
def test_jobs_run_under_any_experiment_path_and_log_their_command(launcher):
    # Like Kaldi's run.pl, this launcher replaces JOB throughout the log path and does not quote it.
    Path("site.sh").write_text('for job in 1 2; do line="(${*:3}) >$2 2>&1"; bash -c "${line//JOB/$job}" || exit; done')
    make_data_directory(Path("data").absolute(), {"speech": synthesize_speech(), "silence": np.zeros(24_000)})
    process = run_system('scubm extract-feats data "$exp/a.h5"', "--exp", "my JOB $x", "--nj", 2, "--cmd", launcher)
    assert "Warning: 1 utterance has no speech" in process.stderr
    assert "# scubm extract-feats " in Path("my JOB $x/log/a.2.log").read_text()
    assert {path.name for path in Path().iterdir() if path.is_dir()} == {"data", "my JOB $x"}


def test_an_output_that_appears_after_its_job_ends_is_waited_for():
    # Like an NFS client, this launcher hides the output until its directory is modified.
    Path("site.sh").write_text(
        """bash "$4" 1 >"${2/JOB/1}" 2>&1; mv out/a.h5 hidden; touch -t 200001010000 out reference
        trap '' TERM
        (until [[ out -nt reference ]] || ((SECONDS > 90)); do sleep 0.1; done; mv hidden out/a.h5) &"""
    )
    assert "1 step ran" in run_system("scubm extract-feats data out/a.h5", "--cmd", "bash site.sh").stderr


def test_a_missing_launcher_is_named():
    process = run_system("scubm extract-feats data a.h5", "--cmd", "utils/queue.pl --mem 1G", check=False)
    assert "Cannot run utils/queue.pl, the launcher in --cmd" in process.stderr


def test_help_has_no_shell_quoting():
    help_text = run_recipe("sre04", "--help").stdout
    assert "\nFor the data step" in help_text
    assert "$'" not in help_text
    assert "\\n" not in help_text
