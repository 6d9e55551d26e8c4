# shellcheck shell=bash disable=SC2034,SC2154
# Baseline III: a UBM for each gender, by one MLLR pass over that gender's background speech.
gender_ubms
adapt_and_score "$ubm"
