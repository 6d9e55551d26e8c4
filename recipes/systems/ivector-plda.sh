# shellcheck shell=bash disable=SC2034,SC2154
# i-vectors with PLDA, under the mel UBM of `best`. Each background speaker also counts as four more, at other speeds.
prepare_best_subsystem mel
features best best-mel -- --copies 1 --speed=0.8 --speed=0.9 --speed=1.1 --speed=1.2
if [[ ${adapt:-enroll} != @(enroll|none) ]]; then
  scubm extract-feats "${feature_options[@]}" "$data/adapt" "${background%/*}/adapt.h5"
fi
for set_name in $(list_embedding_sets); do
  scubm collect-stats "$ubm" "${background%/*}/$set_name.h5" "$dir/$set_name-stats.h5"
done

ivector_rank=$((components < 100 ? 2 * components : 200)) # A small UBM gives a short supervector.
scubm train-ivector --rank "$ivector_rank" --passes 4 --posterior-scale 0.5 \
  "$ubm" "$dir/background-stats.h5" "$dir/extractor.h5"
for set_name in $(list_embedding_sets); do
  scubm extract-ivectors "$dir/extractor.h5" "$dir/$set_name-stats.h5" "$dir/$set_name.h5"
done
run_embedding_backend "$dir"/{background,enroll,test,adapt}.h5
