import soundfile

from tests.helpers import synthesize_speech


def write_speakers(directory, names, first_voice=0, take_count=2, seconds=0.6):
    """Write `directory`/NAME/TAKE.wav, with consecutive synthetic voices."""
    for voice, name in enumerate(names, first_voice):
        (directory / name).mkdir(parents=True)
        for take in range(take_count):
            soundfile.write(directory / name / f"{take}.wav", synthesize_speech(take, seconds, voice), 8000)
    return directory
