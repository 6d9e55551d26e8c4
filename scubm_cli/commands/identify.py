import json
from pathlib import Path

import click

from scubm_cli.commands._audio import channel_option
from scubm_cli.commands._base import INPUT_FILE, command
from scubm_cli.commands._systems import cost_options
from scubm_cli.evaluation.costs import Costs
from scubm_cli.pipeline.stages import Stage
from scubm_cli.system.storage import load_system


@command("scubm identify system.h5 speakers.h5 questioned/*.wav", stage=Stage.REPORT)
@channel_option()
@click.option("--json", "as_json", is_flag=True, help="Print a list with the whole ranking of each test.")
@cost_options()
@click.argument("system_path", metavar="SYSTEM.h5", type=INPUT_FILE)
@click.argument("speakers_path", metavar="SPEAKERS.h5", type=INPUT_FILE)
@click.argument("tests", metavar="TEST_AUDIO...", nargs=-1, required=True, type=INPUT_FILE)
def identify(
    channel: str | None, as_json: bool, system_path: Path, speakers_path: Path, tests: tuple[Path, ...], **costs: float
) -> None:
    """Rank the enrolled speakers for each test, and name the best one if the evidence is strong enough.

    The test's speaker need not be enrolled. With N speakers, the likelihood ratio must exceed the threshold of verify
    by N - 1. A test that cannot be ranked gets its reason, and does not stop the others.
    """
    system = load_system(system_path)
    speakers = system.load_speakers(speakers_path)
    results = (system.identify(speakers, test, channel=channel, costs=Costs(**costs)) for test in tests)
    if as_json:
        click.echo(json.dumps([result.build_json() for result in results]))
    else:
        for result in results:
            click.echo(result.format_text())
