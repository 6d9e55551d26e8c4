# shellcheck shell=bash disable=SC2034,SC2154
# `best` with one thing changed, which $1 names. It reuses the archives of the systems best and sd-si-zt.
fusion_arguments=()
for subsystem in $best_subsystems; do
  best_directory=$exp/systems/best/$subsystem
  directory=$dir/$subsystem
  case $1 in
    "$subsystem" | sd-si) fusion_arguments+=("$best_directory/scores.h5") ;;
    no-norm) fusion_arguments+=("$best_directory/raw.h5") ;;
    no-channel)
      prepare_best_subsystem "$subsystem"
      score_by_cosine "$ubm" "$best_directory" "$directory"
      fusion_arguments+=("$directory/scores.h5")
      ;;
    no-adaptation)
      prepare_best_subsystem "$subsystem"
      adapt=none score_by_cosine "$ubm" "$best_directory" "$directory" --eigenchannels "$best_directory/channel.h5"
      fusion_arguments+=("$directory/scores.h5")
      ;;
    no-copies)
      features best "best-$subsystem"
      ubm "$(cap_components "$best_components")"
      compensated "$ubm" "$directory"
      fusion_arguments+=("$directory/scores.h5")
      ;;
    sc-ubm)
      prepare_best_subsystem "$subsystem"
      supervectors
      scubm cluster --by mllr --clusters 4 --at-most "$speakers" "$directory/clusters.h5"
      scubm build-scubm "$ubm" "$directory/clusters.h5" "$enroll" "$directory/scubm.h5"
      compensated "$directory/scubm.h5" "$directory"
      fusion_arguments+=("$directory/scores.h5")
      ;;
  esac
done
if [[ $1 == sd-si ]]; then
  # Explicit weights: with a tiny cohort the scores are not normalised, and their scales differ.
  fusion_arguments=(--weight=0.25{,,,} "${fusion_arguments[@]}" "$exp/scores/sd-si-zt.h5")
fi
scubm fuse-scores "${fusion_arguments[@]}" "$scores"
