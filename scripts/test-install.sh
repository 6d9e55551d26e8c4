#!/usr/bin/env bash
# Install the last commit as users do, each time into a new environment outside the checkout, and run the demo.
# Then run the tests with every dependency at its lower bound.
set -euo pipefail
root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$(cd "$root" && "python$(<.python-version)" -c 'import sys; print(sys.executable)')
scratch_directory=$(mktemp -d)
trap 'rm -rf "$scratch_directory"' EXIT

# install_in_new_environment NAME PIP_ARGUMENT...
install_in_new_environment() {
  echo "== $1" >&2
  mkdir "$scratch_directory/$1" && cd "$scratch_directory/$1"
  "$python" -m venv env
  env/bin/python -m pip install --quiet "${@:2}"
  PATH=$PWD/env/bin:$PATH
}
run_demo() {
  scubm copy-recipes "my work"
  "my work/recipes/demo/run.sh" 2>demo.log || { tail demo.log && false; }
}

git clone --quiet "$root" "$scratch_directory/clone"
(
  install_in_new_environment "from git" "git+file://$root"
  run_demo
  python -m pip wheel --quiet --no-deps --wheel-dir "$scratch_directory" "$scratch_directory/clone"
)
(
  install_in_new_environment "from a wheel" "$scratch_directory"/scubm-*.whl
  run_demo
)
(
  sed -n 's/^ *"\(.*\)>=\(.*\)",$/\1==\2/p' "$scratch_directory/clone/pyproject.toml" >"$scratch_directory/bounds.txt"
  install_in_new_environment lower-bounds --requirement "$scratch_directory/bounds.txt" --editable "$scratch_directory/clone[test]"
  cd "$scratch_directory/clone" && pytest --quiet --numprocesses=2
)
