# shellcheck shell=bash disable=SC2034,SC2154
# SC-UBMs from the target speakers, split by gender.
pooled_ubm
scubm cluster --by gender "$enroll" "$dir/clusters.h5"
scubm build-scubm "$ubm" "$dir/clusters.h5" "$enroll" "$dir/scubm.h5"
adapt_and_score "$dir/scubm.h5"
