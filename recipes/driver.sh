# shellcheck shell=bash disable=SC2034  # The recipes and systems use these variables.
# The driver that every recipe shares. A recipe sources it, changes the settings below, defines
# prepare_data, and calls run_recipe "$@".
set -euo pipefail

recipes=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
conf=${recipes%/*}/conf
recipe=$(basename "$(CDPATH='' cd "$(dirname "${BASH_SOURCE[1]}")" && pwd)")

# shellcheck source=driver/options.sh
source "$recipes/driver/options.sh"
# shellcheck source=driver/runner.sh
source "$recipes/driver/runner.sh"
# shellcheck source=driver/systems.sh
source "$recipes/driver/systems.sh"
# shellcheck source=driver/derived.sh
source "$recipes/driver/derived.sh"
# shellcheck source=driver/calibration.sh
source "$recipes/driver/calibration.sh"
# shellcheck source=steps.sh
source "$recipes/steps.sh"
# shellcheck source=embeddings.sh
source "$recipes/embeddings.sh"

fail() {
  echo "Error: $*" >&2
  exit 1
}

# validate_corpus DIRECTORY: check a corpus that is laid out like $data.
validate_corpus() {
  local options=(${channel:+--channel "$channel"}) stamp=$exp/.validated name
  if [[ $1 == "$data" || $1 == "$dev_data" ]]; then
    [[ $1 == "$data" ]] || stamp=$exp/.validated-dev
    options+=(${adapt_directory:+--adapt "$1/adapt"})
  elif [[ -n $background_directory$adapt_directory$dev ]]; then
    stamp=$exp/.validated-corpus # $data has other audio, so one stamp would never be up to date.
    options+=(${background_directory:+--no-background})
  fi
  for name in allow_pipes allow_overlap skip_bad; do
    if ${!name}; then options+=("--${name//_/-}"); fi
  done
  if $wideband; then options+=(--sample-rate 16000); fi
  scubm validate --stamp "$stamp" ${options[@]+"${options[@]}"} -- "$1"
}

# Check the development corpus, and that one file of --embeddings can serve both corpora.
validate_dev() {
  local ambiguous_id
  validate_corpus "$dev_data"
  ((${#outside_embeddings[@]})) || return 0
  ambiguous_id=$(awk '{ is_dev = FILENAME == ARGV[3] || FILENAME == ARGV[4] }
    !is_dev { ids[$1] } is_dev && $1 in ids { print $1; exit }' {"$data","$dev_data"}/{enroll,test}/utt2spk)
  [[ -z $ambiguous_id ]] ||
    fail "--corpus and --dev both have the utterance id $ambiguous_id, so --embeddings cannot hold both. Rename one."
}

# prepare_corpus LAYOUT: write $data from a corpus in one of prepare-data's layouts.
prepare_corpus() {
  local options=(--seed "$data_seed" ${background_directory:+--background "$background_directory"} ${dev:+--dev "$dev"})
  if $unrelated_ids; then options+=(--unrelated-ids); fi
  scubm prepare-data ${corpus:+--corpus "$corpus"} ${impostors:+--impostors "$impostors"} "${options[@]}" \
    ${adapt_directory:+--adapt "$adapt_directory"} ${prepare_options[@]+"${prepare_options[@]}"} "$1" "$data"
}

# run_recipe OPTION...: prepare the data, run the systems and sweeps, and write the report.
run_recipe() {
  parse_options "$@"
  resolve_options
  find_scubm
  start_runner
  prepare_data
  resolve_adaptation
  validate_corpus "$data"
  if [[ -n $dev ]]; then validate_dev; fi
  select_systems
  run_systems
  run_other_seeds
  add_outside_scores
  write_report
  stop_runner
}
