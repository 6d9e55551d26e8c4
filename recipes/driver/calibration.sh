# shellcheck shell=bash disable=SC2034,SC2154  # The driver's parts, the recipes and the systems share variables.
# Calibration and trained fusion: on the trials of --dev if it is given, or else on the experiment's own.

# calibrate_system DATA SCORES OUTPUT
# Fit a calibration on the trials of the corpus DATA, and the model of their audio, which all systems share.
calibrate_system() {
  local options=(--quiet)
  if [[ -f $1/people ]]; then options+=(--people "$1/people"); fi
  scubm train-calibration "${options[@]}" "$1/trials" "$2" "$3"
  if $wideband; then options+=(--sample-rate 16000); fi
  if $skip_bad; then options+=(--skip-bad); fi
  scubm train-audio-model "${options[@]}" "${audio_options[@]}" "$1"/{trials,enroll,test} \
    "$exp/calibration/audio/model.h5"
}

# fit_on_dev NAME SYSTEM_COUNT DEV_SCORES... SCORES...: fit on the first files, and report the others as NAME.
fit_on_dev() {
  local fit=$exp/dev/calibration/$1.h5 options=(--quiet)
  if [[ -f $dev_data/people ]]; then options+=(--people "$dev_data/people"); fi
  scubm train-calibration "${options[@]}" -- "$dev_data/trials" "${@:3:$2}" "$fit"
  scubm apply-calibration --quiet -- "$fit" "${@:3+$2}" "$exp/scores/$1.h5"
  reported_systems+=("$1")
}

# calibrate_on_dev NAME [SUBSYSTEM_SCORES...]: add NAME-calibrated, and NAME-fused if the system has subsystems.
calibrate_on_dev() {
  local name=$1 path dev_paths=()
  shift
  calibrate_system "$dev_data" "$exp/dev/scores/$name.h5" "$exp/calibration/$name.h5"
  [[ $name != sweep-* ]] || return 0
  scubm apply-calibration --quiet "$exp/calibration/$name.h5" "$exp/scores/$name"{,-calibrated}.h5
  reported_systems+=("$name-calibrated")
  for path; do dev_paths+=("$exp/dev/${path#"$exp"/}"); done
  (($# == 0)) || fit_on_dev "$name-fused" $# "${dev_paths[@]}" "$@"
}

# calibrate_on_trials NAME [SUBSYSTEM_SCORES...]: a system that has subsystems also gets NAME-calibrated.
calibrate_on_trials() {
  local options=(--optional)
  calibrate_system "$data" "$exp/scores/$1.h5" "$exp/calibration/$1.h5"
  (($# > 1)) || return 0
  if [[ -f $data/people ]]; then options+=(--people "$data/people"); fi
  scubm cross-calibrate "${options[@]}" "$data/trials" "$exp/scores/$1"{,-calibrated}.h5
  reported_systems+=("$1-calibrated")
}

# Add the systems of --scores, each calibrated on its --dev-scores if it has any. The report cross-validates the others.
add_outside_scores() {
  local assignment dev_assignment name
  for assignment in ${outside_scores[@]+"${outside_scores[@]}"}; do
    name=${assignment%%=*}
    report_options+=(--scores="$assignment")
    reported_systems+=("$name")
    for dev_assignment in ${outside_dev_scores[@]+"${outside_dev_scores[@]}"}; do
      [[ $dev_assignment != "$name="* ]] || fit_on_dev "$name-calibrated" 1 "${dev_assignment#*=}" "${assignment#*=}"
    done
  done
}
