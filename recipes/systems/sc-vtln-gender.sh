# shellcheck shell=bash disable=SC2034,SC2154
# Two SC-UBMs for each gender, by warp factor under Baseline III.
gender_ubms
warps
scubm cluster --by warp --per-gender --clusters 2 --at-most "$@" "$speakers" "$dir/clusters.h5"
scubm build-scubm "$ubm" "$dir/clusters.h5" "$enroll" "$dir/scubm.h5"
adapt_and_score "$dir/scubm.h5"
