import json
from pathlib import Path

import click

from scubm_cli.commands._audio import channel_option
from scubm_cli.commands._base import INPUT_FILE, OUTPUT_FILE, command
from scubm_cli.commands._systems import cost_options
from scubm_cli.evaluation.costs import Costs
from scubm_cli.io.outputs import check_files_replaceable
from scubm_cli.pipeline.stages import Stage
from scubm_cli.system.storage import DEFAULT_SYSTEM, load_system


@command("scubm verify system.h5 known-1.wav known-2.wav questioned.wav", stage=Stage.REPORT)
@click.option("--system", "name", help="Which of the experiment's systems to use.", show_default=DEFAULT_SYSTEM)
@click.option("--gender", type=click.Choice(["m", "f"]), help="The enrolled speaker's, for systems that need it.")
@channel_option("--enroll-channel", "enrolment audio")
@channel_option("--test-channel", "test audio")
@click.option("--json", "as_json", is_flag=True, help="Print an object with llr, threshold, decision and the details.")
@click.option("--report", type=OUTPUT_FILE, metavar="FILE.html", help="Also write a page about this comparison.")
@cost_options()
@click.argument("system_path", metavar="EXP|SYSTEM.h5", type=click.Path(exists=True, path_type=Path))
@click.argument("audio", metavar="ENROLL_AUDIO... TEST_AUDIO", nargs=-1, type=INPUT_FILE)
def verify(
    name: str | None,
    gender: str | None,
    enroll_channel: str | None,
    test_channel: str | None,
    as_json: bool,
    report: Path | None,
    system_path: Path,
    audio: tuple[Path, ...],
    **costs: float,
) -> None:
    """Print the calibrated log-likelihood ratio that the recordings share a speaker, and the decision.

    The system is a finished experiment, or a file from export-system. All ENROLL_AUDIO must be of one person.
    Where the system cannot decide, the command fails with the cause.
    """
    if len(audio) < 2:
        raise click.UsageError("Give at least two recordings: those that enrol the speaker, and then the test.")
    if report:
        check_files_replaceable([report], "report")
    result = load_system(system_path, name).verify(
        audio[:-1],
        audio[-1],
        gender=gender,
        enroll_channel=enroll_channel,
        test_channel=test_channel,
        costs=Costs(**costs),
    )
    if report:
        from scubm_cli.system.comparison_page import write_comparison_page  # Matplotlib is slow to import.

        write_comparison_page(result, report)
    click.echo(json.dumps(result.build_json()) if as_json else result.format_text())
