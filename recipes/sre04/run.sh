#!/usr/bin/env bash
# The SC-UBM paper's experiment: the core condition of NIST SRE 2004. See docs/nist.md.
# shellcheck source=../driver.sh
source "$(dirname "$0")/../driver.sh"

target_vad=3
data_options="sre02 switchboard index key model-key"

prepare_data() { prepare_corpus sre04; }

run_recipe "$@"
