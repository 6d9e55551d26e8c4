from scubm_cli.commands._step import archive_argument, step
from scubm_cli.io.archive import Archive
from scubm_cli.pipeline import ivectors
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage


@step(
    "embeddings",
    "EMBEDDINGS.h5",
    "scubm extract-ivectors exp/extractor.h5 exp/test-stats.h5 exp/test-ivectors.h5",
    stage=Stage.MODELS,
    threaded=True,
    sharded=True,
)
@archive_argument("extractor", "EXTRACTOR.h5", "ivector-extractor", key="extractor")
@archive_argument("stats", "STATS.h5", "stats", key="stats")
def extract_ivectors(context: StepContext, extractor: Archive, stats: Archive) -> str:
    """Compute each utterance's i-vector from its statistics under the extractor's UBM."""
    return ivectors.extract_ivectors(extractor, stats, context)
