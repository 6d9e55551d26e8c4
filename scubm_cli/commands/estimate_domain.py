from typing import Any

from scubm_cli.commands._models import eigenchannels_option, relevance_option
from scubm_cli.commands._step import archive_argument, step
from scubm_cli.pipeline import domains
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "domain",
    "DOMAIN.h5",
    "scubm estimate-domain exp/ubm.h5 exp/cohort-stats.h5 exp/enroll-stats.h5 exp/domain.h5",
    stage=Stage.CLUSTERS,
)
@relevance_option()
@eigenchannels_option()
@archive_argument("ubms", "UBM.h5", "background", key="background")
@archive_argument("cohort", "COHORT.h5", "stats", "features", key="cohort")
@archive_argument("target", "TARGET.h5", "stats", "features", key="target")
def estimate_domain(context: StepContext, relevance: float, **archives: Any) -> str:
    """Learn how unlabelled target speech differs from the cohort, for cosine scoring.

    TARGET is the enrolment set, or other audio like the trials', but never the tests. Give the result as --domain to
    map-adapt, score and score-all, with the same --relevance and --eigenchannels. They shift all speech toward the
    cohort, except that of COHORT.h5 itself.
    """
    return domains.estimate_domains(relevance, domains.DomainInputs(**archives), context)
