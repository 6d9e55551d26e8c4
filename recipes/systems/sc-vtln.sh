# shellcheck shell=bash disable=SC2034,SC2154
# SC-UBMs by warp factor (Algorithms 1 and 3). A sweep passes further options for `cluster`.
pooled_ubm
warps
scubm cluster --by warp --at-most "$@" "$speakers" "$dir/clusters.h5"
scubm build-scubm "$ubm" "$dir/clusters.h5" "$enroll" "$dir/scubm.h5"
adapt_and_score "$dir/scubm.h5"
