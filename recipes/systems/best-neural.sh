# shellcheck shell=bash disable=SC2034,SC2154
# `best` fused with `neural`, which are both reported too. Held-out background speakers give the weights.
run_system neural systems/neural
run_system best systems/best

subsystem_scores=("$exp"/scores/{best,neural}.h5)
subsystem_archives=()
for subsystem in $best_subsystems; do
  subsystem_archives+=("$exp/systems/best/$subsystem"/{channel,background-stats}.h5)
done
scubm train-fusion --relevance 4 "$exp"/systems/neural/{plda,background}.h5 "${subsystem_archives[@]}" "$dir/fusion.h5"
if ((stage <= 5 && stop_stage >= 5)); then
  fusion_weights=$(scubm export "$dir/fusion.h5")
  read -r best_weight neural_weight <<<"$fusion_weights"
  scubm fuse-scores --weight "$best_weight" --weight "$neural_weight" "${subsystem_scores[@]}" "$scores"
fi
