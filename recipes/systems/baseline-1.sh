# shellcheck shell=bash disable=SC2034,SC2154
# Baseline I: one pooled UBM.
pooled_ubm
adapt_and_score "$ubm"
