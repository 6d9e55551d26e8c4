# shellcheck shell=bash disable=SC2034,SC2154
# SD+SI as the paper describes it: maximum likelihood, scored against the UBM.
features sd-si
ubm "$(cap_components 256)"
scubm train-sd --form paper --components "$sd_components" "$ubm" "$enroll" "$dir/models.h5"
scubm score "$ubm" "$dir/models.h5" "$test" "$data/pairs" "$scores"
