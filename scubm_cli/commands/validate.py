from pathlib import Path

import click

from scubm_cli.commands._audio import audio_options
from scubm_cli.commands._base import INPUT_DIRECTORY, INPUT_FILE, OUTPUT_FILE, command
from scubm_cli.corpora.corpus import SETS
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.pipeline.audio import build_audio_options
from scubm_cli.pipeline.stages import Stage
from scubm_cli.pipeline.validation import ValidationConfig, is_corpus, validate_data


@command("scubm validate my-corpus\nscubm validate --trials trials data/train data/enrol data/eval", stage=Stage.DATA)
@audio_options()
@click.option("--sample-rate", default=FrontEnd.sample_rate, type=click.IntRange(1), help="The minimum rate, in Hz.")
@click.option("--trials", type=INPUT_FILE, help="The trial list.  [default: the corpus's]")
@click.option("--people", type=INPUT_FILE, help="Lines of `id person`.  [default: the corpus's]")
@click.option("--no-background", is_flag=True, help="Ignore the corpus's background, which another will replace.")
@click.option("--adapt", type=INPUT_DIRECTORY, help="A data directory for adaptation, which may hold no test audio.")
@click.option("--allow-overlap", is_flag=True, help="Only warn of speakers and recordings that the sets share.")
@click.option("--stamp", type=OUTPUT_FILE, help="Cache the result here, so that unchanged audio is not read again.")
@click.argument("directories", metavar="DIR...", nargs=-1, required=True, type=INPUT_DIRECTORY)
def validate(
    audio_root: Path | None,
    channel: str | None,
    allow_pipes: bool,
    skip_bad: bool,
    sample_rate: int,
    trials: Path | None,
    people: Path | None,
    no_background: bool,
    adapt: Path | None,
    allow_overlap: bool,
    stamp: Path | None,
    directories: tuple[Path, ...],
) -> None:
    """Check lists, audio and trials before a long run, and list every problem at once.

    Give a corpus that contains background, enroll, test and trials (pairs of test's utterances need no enroll);
    or one data directory; or the enrolment and
    test directories, preceded by the background if there is one. --skip-bad applies only to the background.
    """
    if len(directories) > len(SETS):
        raise click.UsageError(f"Expected at most 3 directories (background, enrolment, test), got {len(directories)}.")
    if trials and len(directories) == 1 and not is_corpus(directories):
        raise click.UsageError("--trials needs a corpus, or both the enrolment and test directories.")
    config = ValidationConfig(
        audio_options=build_audio_options(sample_rate, channel, allow_pipes),
        audio_root=audio_root,
        trials_path=trials,
        people_path=people,
        ignore_background=no_background,
        adapt_directory=adapt,
        skip_bad=skip_bad,
        allow_overlap=allow_overlap,
        stamp_path=stamp,
    )
    validate_data(directories, config)
