#!/usr/bin/env bash
# Lint, type-check and test everything. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup.sh test
export PATH=$PWD/.venv/bin:$PATH

ruff check .
ruff format --check .
mypy
shellcheck .ci/run scripts/*.sh tests/fixtures/*.sh recipes/*.sh recipes/*/*.sh
pytest --numprocesses=2 --dist=worksteal "$@"
