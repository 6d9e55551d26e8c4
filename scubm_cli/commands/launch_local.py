from scubm_cli.commands._launching import launcher_command
from scubm_cli.compute.parallel import count_available_cores
from scubm_cli.launchers.jobs import JobArray
from scubm_cli.launchers.local import run_locally


@launcher_command("scubm launch-local JOB=1:4 log/feats.JOB.log scubm extract-feats --job JOB/4 data feats.JOB.h5")
def launch_local(num_threads: int, mem: str | None, max_jobs_run: int | None, argv: tuple[str, ...]) -> None:
    """Run a command once for each JOB, as many at a time as the cores allow, like Kaldi's run.pl."""
    max_concurrent_jobs = max_jobs_run or max(1, count_available_cores() // num_threads)
    run_locally(JobArray.parse(argv), num_threads, max_concurrent_jobs)
