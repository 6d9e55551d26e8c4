# shellcheck shell=bash disable=SC2034,SC2154  # The driver's parts, the recipes and the systems share variables.
# Runs the selected systems and sweeps, and reports their results.

has_genders() {
  local directory
  for directory in "${data_directories[@]}"; do
    [[ -s $directory/background/spk2gender && -s $directory/enroll/spk2gender ]] || return
  done
}

has_utterance_pairs() {
  local directory
  for directory in "${data_directories[@]}"; do [[ ! -f $directory/utterance-pairs ]] || return 0; done
  return 1
}

is_reported() {
  local reported_name
  for reported_name in ${reported_systems[@]+"${reported_systems[@]}"}; do
    [[ $reported_name != "$1" ]] || return 0
  done
  return 1
}

# source_system NAME SCORES FILE [ARGUMENT...]
# Source $recipes/FILE.sh, which writes $scores and keeps its other archives in $dir.
source_system() {
  local name=$1 dir=$exp/systems/$1 scores=$2 file=$3
  local background="" enroll test ubm speakers cohort # Local, so that no system inherits another's values.
  shift 3
  # shellcheck source=/dev/null
  source "$recipes/$file.sh" "$@"
  ((stop_stage < 5)) || [[ -f $scores ]] || fail "the system $name did not write \$scores, which is $scores."
}

# score_system NAME FILE [ARGUMENT...]
score_system() { source_system "$1" "$exp/scores/$1.h5" "${@:2}"; }

# add_system NAME FUNCTION [ARGUMENT...]: score each corpus with `FUNCTION NAME ARGUMENT...`, and calibrate.
add_system() {
  local name=$1 subsystem_scores=() calibration_arguments # A fusion lists its inputs in $subsystem_scores.
  if is_reported "$name"; then return 0; fi
  ((stop_stage == 0)) || echo "== $name" >&2
  reported_systems+=("$name")
  "$2" "$name" "${@:3}"
  [[ -n $dev || -f $data/trials ]] || return 0
  scubm profile-audio --quiet "$exp/scores/$name.h5" "$exp/systems/$name/audio-profile.h5"
  calibration_arguments=("$name" ${subsystem_scores[@]+"${subsystem_scores[@]}"})
  if [[ -n $dev ]]; then
    run_on_dev "$2" "$name" "${@:3}"
    calibrate_on_dev "${calibration_arguments[@]}"
  else
    calibrate_on_trials "${calibration_arguments[@]}"
  fi
}

# run_system NAME FILE [ARGUMENT...]: run $recipes/FILE.sh as the system NAME, unless it has already run.
run_system() {
  if ((${#step_overrides[@]})); then # A variant's base system is built on this one, which changes with it.
    local subsystem_scores
    score_system "$@"
  else
    add_system "$1" score_system "${@:2}"
  fi
}

# Set $systems to the default if the options name none.
select_systems() {
  [[ -z $systems$sweep ]] && ((${#variants[@]} == 0)) || return 0
  systems=$default_systems
  [[ $systems == "$paper_systems" ]] || return 0
  if has_utterance_pairs; then
    systems="baseline-1 best"
    echo "Warning: the trials pair utterances, so SC-UBMs would adapt to test audio. Running $systems." >&2
  elif ! has_genders; then
    systems="baseline-1 sc-vtln sc-mllr"
    echo "Warning: with no spk2gender, only $systems can run." >&2
  fi
}

# Run $systems, the variants, the outside embeddings and $sweep, under one seed.
run_systems() {
  local name
  reported_systems=()
  for name in $systems; do run_system "$name" "systems/$name"; done
  for name in ${variants[@]+"${variants[@]}"}; do run_variant "$name"; done
  for name in ${outside_embeddings[@]+"${outside_embeddings[@]}"}; do
    run_system "${name%%=*}" outside/embeddings "${name#*=}"
  done
  for name in $sweep; do
    # shellcheck source=/dev/null
    source "$recipes/sweeps/$name.sh"
  done
}

write_report() {
  local name
  if [[ ! -f $data/trials ]]; then
    echo "The trials have no labels, so there is no report. The scores are in $exp/scores." >&2
    return
  fi
  report_options+=(${note:+--note "$note"} ${seeds:+--seeds "$seeds"})
  if [[ -n $dev ]]; then
    report_options+=(--note "Each stored fit of a calibration or fusion comes from the development trials of $dev.")
  fi
  if has_utterance_pairs && [[ " ${reported_systems[*]}" == *[\ -]sc-* ]]; then
    report_options+=(--note "The trials pair utterances, so the SC-UBMs were adapted to test audio.")
  fi
  for name in ${variants[@]+"${variants[@]}"}; do report_options+=(--describe="$name"); done
  for name in "${reported_systems[@]}"; do report_options+=(--system "$name"); done
  if $force; then report_options+=(--force); fi
  scubm report "${report_options[@]}" "$exp"
}
