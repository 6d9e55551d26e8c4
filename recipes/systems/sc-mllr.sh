# shellcheck shell=bash disable=SC2034,SC2154
# SC-UBMs by k-means on MLLR super-vectors (Algorithms 2 and 3).
pooled_ubm
supervectors
scubm cluster --by mllr --clusters 5 --at-most "$@" "$speakers" "$dir/clusters.h5"
scubm build-scubm "$ubm" "$dir/clusters.h5" "$enroll" "$dir/scubm.h5"
adapt_and_score "$dir/scubm.h5"
