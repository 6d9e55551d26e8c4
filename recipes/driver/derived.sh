# shellcheck shell=bash disable=SC2034,SC2154  # The driver's parts, the recipes and the systems share variables.
# Derived runs: the same system files with another seed, another corpus, or a changed option.
#
# Each has a subdirectory of the experiment as its $exp. Where a step would repeat an archive of $base_directories,
# the runner links to that archive.

base_directories=()
step_overrides=() # A variant's changes, such as "map-adapt --relevance 4".

# run_derived SUBDIRECTORY COMMAND...: run COMMAND with $exp/SUBDIRECTORY as $exp.
run_derived() {
  local derived_directory=$exp/$1 derived_bases=("$exp") base_directory
  for base_directory in ${base_directories[@]+"${base_directories[@]}"}; do
    derived_bases+=("$base_directory/$1" "$base_directory")
  done
  local exp=$derived_directory base_directories=("${derived_bases[@]}")
  "${@:2}"
}

# run_on_dev COMMAND...: run COMMAND on the development corpus.
run_on_dev() {
  local data=$dev_data
  run_derived dev "$@"
}

# Run the systems again for each seed after the first.
run_other_seeds() {
  local seed
  for seed in ${other_seeds[@]+"${other_seeds[@]}"}; do
    ((stop_stage == 0)) || echo "== seed $seed" >&2
    run_derived "seeds/$seed" run_systems
  done
}

# score_variant NAME BASE CHANGES: write the scores of the system BASE, with CHANGES, as those of the system NAME.
score_variant() {
  local step_overrides override command_name
  IFS=';' read -ra step_overrides <<<"$3"
  : >"$runner_directory/variant-commands"
  run_derived "variants/$1" source_system "$2" "$exp/scores/$1.h5" "systems/$2"
  for override in "${step_overrides[@]}"; do
    read -r command_name _ <<<"$override"
    grep -qxF -- "$command_name" "$runner_directory/variant-commands" ||
      fail "--variant $1 changes $command_name, but $2 runs only:" \
        "$(sort -u "$runner_directory/variant-commands" | xargs)."
  done
}

# run_variant "NAME=BASE CHANGES": run the system BASE, and then the variant NAME.
run_variant() {
  local base changes
  read -r base changes <<<"${1#*=}"
  run_system "$base" "systems/$base"
  add_system "${1%%=*}" score_variant "$base" "$changes"
}
