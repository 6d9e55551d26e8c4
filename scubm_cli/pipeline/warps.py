"""Estimation of each speaker's vocal-tract warp factor."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import iter_power_spectra
from scubm_cli.gmm.estep import Aligner
from scubm_cli.io.archive import Archive
from scubm_cli.io.audio.stream import regroup_blocks
from scubm_cli.io.data_directory import Utterance, estimate_duration
from scubm_cli.io.models import read_backgrounds
from scubm_cli.pipeline.audio import AudioConfig, DataDirectory, UtteranceAudio, process_audio
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import warn_no_speech
from scubm_cli.speakers import WARPS
from scubm_cli.speakers.vtln import group_spectra, warp_curve


@dataclass(frozen=True, kw_only=True)
class WarpConfig:
    """The settings of `estimate-warp`. `vad` overrides the UBM's front end, and `exact` disables the beam."""

    audio: AudioConfig
    vad: int | None
    exact: bool


def _select_shard_utterances(utterances: list[Utterance], context: StepContext) -> list[Utterance]:
    """Return the utterances of this shard's speakers."""
    durations: dict[str, float] = defaultdict(float)
    for utterance in utterances:
        durations[utterance.speaker] += estimate_duration(utterance)
    speakers = sorted(durations)
    shard_speakers = set(speakers[context.compute_shard_slice([durations[speaker] for speaker in speakers])])
    return [utterance for utterance in utterances if utterance.speaker in shard_speakers]


def estimate_warps(config: WarpConfig, ubm_archive: Archive, data: DataDirectory, context: StepContext) -> str:
    """Write the most likely warp factor of each speaker in this shard, and the log-likelihood at every factor."""
    if not ubm_archive.meta["front_end"]:
        raise InputError(f"{ubm_archive.path} comes from imported features, so its front end cannot be warped.")
    front_end = FrontEnd(**ubm_archive.meta["front_end"])
    if config.vad is not None:
        front_end = replace(front_end, vad=config.vad)
    ubm_set = read_backgrounds(ubm_archive)
    aligners = [Aligner(gmm) for gmm in ubm_set.gmms]
    utterances = _select_shard_utterances(data.utterances, context)
    genders = {utterance.speaker: utterance.gender for utterance in utterances}
    candidates = {speaker: ubm_set.find_candidates(speaker, gender) for speaker, gender in genders.items()}

    def compute_curves(batch: list[UtteranceAudio]) -> Iterator[tuple[str, np.ndarray, int]]:
        """Yield each utterance's speaker, log-likelihoods, (candidate UBMs, warps), and speech frame count."""
        for audio in batch:
            ubm_indices = candidates[audio.utterance.speaker]
            curves = np.zeros((len(ubm_indices), len(WARPS)))
            frame_count = 0
            for spectra in group_spectra(iter_power_spectra(regroup_blocks(audio), front_end)):  # Groups end at blocks.
                results = [warp_curve(spectra, aligners[index], front_end, config.exact) for index in ubm_indices]
                curves += [curve for curve, _ in results]
                frame_count += results[0][1]
            if not audio.error:
                yield audio.utterance.speaker, curves, frame_count

    curve_sums: dict[str, np.ndarray] = {}
    frame_counts: dict[str, int] = defaultdict(int)
    with context.create_archive({"background": ubm_archive.id}) as writer:
        results = process_audio(config.audio, utterances, front_end.sample_rate, compute_curves, writer, context)
        for speaker, curves, frame_count in results:
            curve_sums[speaker] = curve_sums.get(speaker, 0.0) + curves
            frame_counts[speaker] += frame_count
        speakers = sorted(curve_sums)
        # A speaker with several candidate UBMs takes the curve with the highest peak.
        best_curves = np.array([max(curve_sums[speaker], key=np.max) for speaker in speakers]).reshape(-1, len(WARPS))
        lengths = np.array([frame_counts[speaker] for speaker in speakers], np.int64)
        warps = np.where(lengths > 0, np.array(WARPS)[best_curves.argmax(axis=1)], 1.0)
        writer.add(speakers=speakers, genders=[genders[speaker] for speaker in speakers], lengths=lengths)
        writer.add(warps=warps, log_likelihoods=best_curves)
        writer.add("same", factors=np.array(WARPS))
    warn_no_speech([speaker for speaker in speakers if not frame_counts[speaker]], "speaker")
    return f"{format_count(len(speakers), 'speaker')} on {len(set(warps))} of {len(WARPS)} factors"
