"""The parameters of the enrolment and scoring steps."""

import click

from scubm_cli.commands._base import Decorator, Number, combine_decorators
from scubm_cli.commands._step import InputArchive, archive_argument


def relevance_option() -> Decorator:
    return click.option("--relevance", default=16.0, type=Number(1e-6, 1e9), help="Frames that move a mean half way.")


def as_cohort_option() -> Decorator:
    help_text = "Make a model of each utterance under every UBM of the set, for score normalisation."
    return click.option("--as-cohort", is_flag=True, help=help_text)


def eigenchannels_option() -> Decorator:
    help_text = "Compensate each recording's channel, with this archive from train-channel."
    return click.option("--eigenchannels", type=InputArchive("channel"), help=help_text)


def domain_option() -> Decorator:
    help_text = "Adapt to the target speech, with this archive from estimate-domain. It needs cosine scoring."
    return click.option("--domain", type=InputArchive("domain"), help=help_text)


def scoring_parameters() -> Decorator:
    """Declare the fields of ScoringConfig and of ScoringInputs."""
    top_help = "Components for each frame; 0 is all. For adapted SD+SI models it sets the beam."
    method_help = "linear and cosine score from statistics, which can replace the features."
    exact_help = "Use no approximation: SC-UBMs share no shortlist, and SD+SI scores every Gaussian."
    return combine_decorators(
        click.option("--top", default=15, type=click.IntRange(0), help=top_help),
        click.option("--method", default="frames", type=click.Choice(["frames", "linear", "cosine"]), help=method_help),
        click.option("--exact-top", is_flag=True, help=exact_help),
        eigenchannels_option(),
        domain_option(),
        archive_argument("ubms", "UBM.h5", "background", key="background"),
        archive_argument("models", "MODELS.h5", "models", key="models"),
        archive_argument("tests", "FEATS.h5", "features", "stats", key="feats"),
    )
