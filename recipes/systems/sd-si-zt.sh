# shellcheck shell=bash disable=SC2034,SC2154
# SD+SI with ZT-norm.
features sd-si
ubm "$(cap_components 256)"
select_cohort 200
enrol_with_cohort "$ubm" "$enroll" "$cohort" "$dir" train-sd --components "$sd_components"
score_with_zt_norm "$ubm" "$test" "$cohort" "$dir" "$scores"
