# shellcheck shell=bash disable=SC2034,SC2154  # The driver and the systems share these variables.
# The steps that systems have in common. Repeated calls are free: the runner skips steps that are up to date.

# cap_components SIZE: prints SIZE, or --components if that is smaller.
cap_components() { echo $(($1 < components ? $1 : components)); }

# features CONF... [-- OPTION...]
# Extracts the three sets with these files of conf/, and sets $background, $enroll and $test.
# The options apply only to the background set.
features() {
  local directory="$*" options=()
  [[ ${1:---} != -- ]] || fail "features needs the name of a file in conf/, as in: features sc-ubm"
  directory=${directory// -- / }
  directory=$exp/features/${directory//[ \/]/+} # Different arguments never share a directory.
  while (($#)) && [[ $1 != -- ]]; do options+=(--config "$conf/$1.conf") && shift; done
  (($# == 0)) || shift
  if $wideband; then options+=(--config "$conf/wideband.conf"); fi
  if $skip_bad; then set -- --skip-bad "$@"; fi
  options+=("${audio_options[@]}")
  feature_options=("${options[@]}" ${target_vad:+--vad "$target_vad"})
  background=$directory/background.h5
  enroll=$directory/enroll.h5
  test=$directory/test.h5
  scubm extract-feats "${options[@]}" "$@" "$data/background" "$background"
  scubm extract-feats "${feature_options[@]}" "$data/enroll" "$enroll"
  scubm extract-feats "${feature_options[@]}" "$data/test" "$test"
}

# ubm SIZE: trains on $background, and sets $ubm.
ubm() {
  [[ -n $background ]] || fail "a system must call features before ubm."
  ubm=${background%/*}/ubm-$1.h5
  scubm train-ubm --components "$1" "$background" "$ubm"
}

# Baseline I's pooled UBM, on the system's features or else on the SC-UBM paper's.
pooled_ubm() {
  [[ -n $background ]] || features sc-ubm
  ubm "$components"
}

# The same, but with $ubm a set of one UBM for each gender, Baseline III.
gender_ubms() {
  pooled_ubm
  scubm cluster --by gender "$background" "${ubm%.h5}-genders.h5"
  scubm build-scubm "$ubm" "${ubm%.h5}-genders.h5" "$background" "${ubm%.h5}-by-gender.h5"
  ubm=${ubm%.h5}-by-gender.h5
}

# Each of these sets $speakers: the archive, computed under $ubm, that the target speakers are clustered by.
warps() {
  speakers=${ubm%.h5}-warps.h5
  scubm estimate-warp "${audio_options[@]}" ${target_vad:+--vad "$target_vad"} "$ubm" "$data/enroll" "$speakers"
}
supervectors() {
  speakers=${ubm%.h5}-supervectors.h5
  scubm mllr-supervec "$ubm" "$enroll" "$speakers"
}

# adapt_and_score UBM: the paper's two MAP passes and top-15 scoring.
adapt_and_score() {
  scubm map-adapt "$1" "$enroll" "$dir/models.h5"
  scubm score "$1" "$dir/models.h5" "$test" "$data/pairs" "$scores"
}

# select_cohort SIZE: selects impostors from $background, and sets $cohort.
select_cohort() {
  cohort=${background%/*}/cohort-$1.h5
  scubm select-cohort --size "$1" "$background" "$cohort"
}

# enrol_with_cohort UBM ENROLL COHORT DIRECTORY COMMAND [OPTION...]
# Enrols with COMMAND, map-adapt or train-sd. Writes models.h5 and cohort-models.h5 in DIRECTORY.
enrol_with_cohort() {
  local ubm=$1 enroll=$2 cohort=$3 directory=$4
  shift 4
  scubm "$@" "$ubm" "$enroll" "$directory/models.h5"
  scubm "$@" --as-cohort "$ubm" "$cohort" "$directory/cohort-models.h5"
}

# score_with_zt_norm UBM TEST COHORT DIRECTORY OUTPUT [SCORE_OPTION...]
# Scores the models that enrol_with_cohort wrote in DIRECTORY, and writes ZT-normalised scores to OUTPUT.
score_with_zt_norm() {
  local ubm=$1 test=$2 cohort=$3 directory=$4 output=$5
  shift 5
  scubm score "$@" "$ubm" "$directory/models.h5" "$test" "$data/pairs" "$directory/raw.h5"
  scubm score-all "$@" "$ubm" "$directory/models.h5" "$cohort" "$directory/z.h5"
  scubm score-all "$@" "$ubm" "$directory/cohort-models.h5" "$test" "$directory/t.h5"
  scubm score-all "$@" "$ubm" "$directory/cohort-models.h5" "$cohort" "$directory/zt.h5"
  scubm normalise-scores --method zt --any-gender --optional \
    --z "$directory/z.h5" --t "$directory/t.h5" --zt "$directory/zt.h5" "$directory/raw.h5" "$output"
}

# score_by_cosine UBM STATS_DIRECTORY DIRECTORY [OPTION...]
# Adapts, enrols and scores from the statistics in STATS_DIRECTORY, with the options in each step.
# Writes DIRECTORY/scores.h5.
score_by_cosine() {
  local ubm=$1 stats_directory=$2 directory=$3 target=adapt relevance=(--relevance 4)
  shift 3
  case ${adapt:-enroll} in
    enroll) target=enroll ;;
    none) target=cohort ;;
  esac
  scubm estimate-domain "${relevance[@]}" "$@" "$ubm" "$stats_directory"/{cohort,"$target"}-stats.h5 \
    "$directory/domain.h5"
  set -- "$@" --domain "$directory/domain.h5"
  enrol_with_cohort "$ubm" "$stats_directory"/{enroll,cohort}-stats.h5 "$directory" \
    map-adapt --passes 1 "${relevance[@]}" "$@"
  score_with_zt_norm "$ubm" "$stats_directory"/{test,cohort}-stats.h5 "$directory" "$directory/scores.h5" \
    --method cosine "$@"
}

# compensated UBM DIRECTORY: one subsystem of `best`, on the current features. Writes DIRECTORY/scores.h5.
compensated() {
  local directory=$2 set_name
  select_cohort 600
  for set_name in background enroll test cohort; do
    scubm collect-stats "$1" "${!set_name}" "$directory/$set_name-stats.h5"
  done
  if [[ ${adapt:-enroll} != @(enroll|none) ]]; then
    scubm extract-feats "${feature_options[@]}" "$data/adapt" "${enroll%/*}/adapt.h5"
    scubm collect-stats "$1" "${enroll%/*}/adapt.h5" "$directory/adapt-stats.h5"
  fi
  scubm train-channel --passes 8 --scale 1.5 --optional "$1" "$directory/background-stats.h5" "$directory/channel.h5"
  score_by_cosine "$1" "$directory" "$directory" --eigenchannels "$directory/channel.h5"
}

best_subsystems="mel long linear"
best_components=256

# prepare_best_subsystem NAME: the features and UBM of one of $best_subsystems.
prepare_best_subsystem() {
  features best "best-$1" -- --copies 1
  ubm "$(cap_components "$best_components")"
}
