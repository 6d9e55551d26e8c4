#!/usr/bin/env bash
# Run tests/slow/check_slurm.py through a private Slurm. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup.sh test
scripts/with-slurm.sh .venv/bin/pytest -s tests/slow/check_slurm.py "$@"
