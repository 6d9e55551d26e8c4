import sys
from pathlib import Path

import click

from scubm_cli.commands._base import INPUT_FILE, OUTPUT_FILE, command
from scubm_cli.io.export import export_ark, export_gmm, export_text


@command("scubm export exp/scores.h5 | head\nscubm export --name ubm exp/ubm.h5 > final.dubm")
@click.option("--name", help="Print this one GMM without its name, as a file that Kaldi reads.")
@click.option("--ark", type=OUTPUT_FILE, help="Write features to this binary ark, with an .scp beside it.")
@click.argument("path", metavar="ARCHIVE.h5", type=INPUT_FILE)
def export(name: str | None, ark: Path | None, path: Path) -> None:
    """Print an archive as Kaldi-style text.

    Scores are `model test score`, warps `speaker warp` and clusters `speaker cluster`. Features are a text
    ark. Each GMM is its name and then Kaldi's text form; for SD+SI that is the speaker part.
    """
    if ark:
        if ark.suffix in (".scp", ".h5"):
            raise click.UsageError(f"--ark names the ark itself, so it cannot end in {ark.suffix}.")
        export_ark(path, ark)
    elif name is not None:
        sys.stdout.write(export_gmm(path, name))
    else:
        sys.stdout.writelines(export_text(path))
