# shellcheck shell=bash disable=SC2034,SC2154
# Three front ends, each with eigenchannels, domain adaptation and ZT-norm, averaged.
# No trial label reaches $scores.
subsystem_scores=()
for subsystem in $best_subsystems; do
  prepare_best_subsystem "$subsystem"
  compensated "$ubm" "$dir/$subsystem"
  subsystem_scores+=("$dir/$subsystem/scores.h5")
done
scubm fuse-scores "${subsystem_scores[@]}" "$scores"
