#!/usr/bin/env bash
# LibriSpeech, with enrolment and test from different chapters.
# shellcheck source=../driver.sh
source "$(dirname "$0")/../driver.sh"

wideband=true
note="LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0): read speech over real channels."

prepare_data() { prepare_corpus librispeech; }

run_recipe "$@"
