# shellcheck shell=bash disable=SC2034,SC2154
# Baseline II: a half-size UBM for each gender, pooled.
features sc-ubm
scubm train-ubm --components "$components" --per-gender "$background" "$dir/ubm.h5"
adapt_and_score "$dir/ubm.h5"
