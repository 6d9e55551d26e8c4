"""Audio of any rate and container, streamed as blocks of one channel on the 16-bit scale."""

from scubm_cli.io.audio.decoding import is_audio_file, write_wav
from scubm_cli.io.audio.utterances import AudioOptions, check_recording, read_utterances

__all__ = ["AudioOptions", "check_recording", "is_audio_file", "read_utterances", "write_wav"]
