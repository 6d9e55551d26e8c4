#!/usr/bin/env bash
# The SC-UBM paper's systems on synthetic voices. It needs no data.
# shellcheck source=../driver.sh
source "$(dirname "$0")/../driver.sh"

components=64
sd_components=8
sd_sizes="4 8"
ubm_sizes="16 32"
note="These voices are synthetic. The figures show that the toolkit runs, not how it does on real speech."

prepare_data() { prepare_corpus demo; }

run_recipe "$@"
