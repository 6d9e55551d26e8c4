#!/usr/bin/env bash
# VoxCeleb1's official trial lists, with the speakers that they do not name as background.
# shellcheck source=../driver.sh
source "$(dirname "$0")/../driver.sh"

wideband=true
default_systems="baseline-1 best"
data_options="trials"
note="VoxCeleb (Nagrani, Chung and Zisserman, 2017): interviews from YouTube, with one utterance for each model."

prepare_data() { prepare_corpus voxceleb; }

run_recipe "$@"
