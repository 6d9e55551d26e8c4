import click

from scubm_cli.commands._launching import launcher_command
from scubm_cli.launchers.jobs import JobArray
from scubm_cli.launchers.slurm import run_on_slurm


@launcher_command('recipes/demo/run.sh --nj 20 --cmd "scubm launch-slurm --mem 2G --partition short"')
@click.option("--partition", help="Slurm's partition.")
@click.option("--time", help="The time limit of each job, in Slurm's form.")
@click.option("--sbatch", multiple=True, help="Any other option for sbatch, as in --sbatch=--account=speech.")
def launch_slurm(
    num_threads: int,
    max_jobs_run: int | None,
    sbatch: tuple[str, ...],
    argv: tuple[str, ...],
    **resources: str | None,
) -> None:
    """Submit a command as a Slurm job array and wait for it, like Kaldi's slurm.pl. An interrupt cancels it."""
    resource_options = [f"--{name}={value}" for name, value in resources.items() if value]
    run_on_slurm(JobArray.parse(argv), num_threads, max_jobs_run, [*resource_options, *sbatch])
