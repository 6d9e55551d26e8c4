# shellcheck shell=bash disable=SC2034,SC2154
# A speaker-dependent GMM plus the fixed UBM. A sweep passes the two sizes.
features sd-si
ubm "${2:-$(cap_components 256)}"
scubm train-sd --components "${1:-$sd_components}" "$ubm" "$enroll" "$dir/models.h5"
scubm score "$ubm" "$dir/models.h5" "$test" "$data/pairs" "$scores"
