from scubm_cli.commands._step import archive_argument, step
from scubm_cli.errors import format_count
from scubm_cli.io.archive import Archive
from scubm_cli.io.records import write_record
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.stages import Stage
from scubm_cli.system.profile import build_profile


@step(
    "audio-profile",
    "PROFILE.h5",
    "scubm profile-audio exp/scores/best.h5 exp/systems/best/audio-profile.h5",
    stage=Stage.SCORES,
)
@archive_argument("scores", "SCORES.h5", "scores", key="scores")
def profile_audio(context: StepContext, scores: Archive) -> str:
    """Record what verify and export-system need from the features behind SCORES.h5, which can then be deleted.

    Recipes run this for each system.
    """
    profile = build_profile(scores)
    write_record(context.output, context.kind, context.provenance, profile, {})
    return format_count(sum(len(audio.speakers) for audio in profile.training), "background recording")
