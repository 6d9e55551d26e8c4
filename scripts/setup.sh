#!/usr/bin/env bash
# Create .venv and install this checkout into it, unless that is already done.
# Usage: scripts/setup.sh [test]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
extra=${1:-}
install_key="$PWD $(cksum <pyproject.toml)"
stamp=.venv/installed${extra:+-$extra}
[[ -f $stamp && $(<"$stamp") == "$install_key" ]] && exit

version=$(<.python-version)
is_supported_python() { "$1" -c "import sys; sys.exit(sys.version_info < (${version/./, }))" 2>/dev/null; }

if ! { is_supported_python .venv/bin/python && .venv/bin/python -m pip --version >/dev/null 2>&1; }; then
  for python in "python$version" python3 python ""; do
    [[ -n $python ]] || { echo "Error: scubm needs Python $version on the PATH." >&2 && exit 1; }
    is_supported_python "$python" && break
  done
  "$python" -m venv --clear .venv
fi
echo "Installing scubm into $PWD/.venv, which takes a minute or two." >&2
.venv/bin/python -m pip install --quiet --editable ".${extra:+[$extra]}" >&2
echo "$install_key" | tee .venv/installed >"$stamp"
