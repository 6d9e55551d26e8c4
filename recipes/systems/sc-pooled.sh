# shellcheck shell=bash disable=SC2034,SC2154
# The control for domain adaptation: one cluster, so the UBM after one MLLR pass over all the enrolment speech.
pooled_ubm
scubm cluster --by random --clusters 1 "$enroll" "$dir/clusters.h5"
scubm build-scubm "$ubm" "$dir/clusters.h5" "$enroll" "$dir/scubm.h5"
adapt_and_score "$dir/scubm.h5"
