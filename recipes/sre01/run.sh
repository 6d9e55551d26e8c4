#!/usr/bin/env bash
# The SD+SI paper's experiment: NIST SRE 2001. See docs/nist.md.
# shellcheck source=../driver.sh
source "$(dirname "$0")/../driver.sh"

default_systems="sd-si-baseline sd-si"
data_options="development index key key-column"

prepare_data() { prepare_corpus sre01; }

run_recipe "$@"
