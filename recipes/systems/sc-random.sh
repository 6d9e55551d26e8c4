# shellcheck shell=bash disable=SC2034,SC2154
# The control for clustering: two random clusters for each gender or, without genders, five in all.
if has_genders; then
  gender_ubms
  set -- --per-gender --clusters 2
else
  pooled_ubm
  set -- --clusters 5
fi
scubm cluster --by random --at-most "$@" "$enroll" "$dir/clusters.h5"
scubm build-scubm "$ubm" "$dir/clusters.h5" "$enroll" "$dir/scubm.h5"
adapt_and_score "$dir/scubm.h5"
