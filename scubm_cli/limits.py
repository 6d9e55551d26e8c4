"""Upper limits on input sizes, which are checked before any work. docs/files.md lists them."""

LIST_BYTES = 8 << 30  # Per text file.
LINE_CHARACTERS = 65_536
ID_CHARACTERS = 500
TRIALS = 100_000_000
RECORDING_HOURS = 48  # Per recording.
SAMPLE_RATE = 384_000  # Hz.
DIMENSIONS = 512  # Per feature vector.
COMPONENTS = 16_384  # Per UBM.
SD_SI_GAUSSIANS = 262_144  # SD components times SI components.
CLUSTERS = 1000
CHANNEL_RANK = 400  # Eigenchannels.
IVECTOR_RANK = 1000
DOMAIN_COHORT = 5000
PASSES = 1000  # Training iterations.
RESAMPLES = 100_000  # Bootstrap replicates.
JOBS = 10_000
THREADS = 1024
