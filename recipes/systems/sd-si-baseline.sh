# shellcheck shell=bash disable=SC2034,SC2154
# The SD+SI paper's GMM-UBM, on its front end.
features sd-si
ubm "$(cap_components 1024)"
adapt_and_score "$ubm"
