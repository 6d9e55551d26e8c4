#!/usr/bin/env bash
# Your own speech: background/, enroll/, test/ and trials, or a plain directory of SPEAKER/*.wav.
# Trials that pair utterances of test/ need no enroll/.
# shellcheck source=../driver.sh
source "$(dirname "$0")/../driver.sh"

prepare_data() {
  # Validate the original lists first, so that errors name their files and lines.
  if [[ -f $corpus/background/wav.scp || -f $corpus/enroll/wav.scp || -f $corpus/test/wav.scp ]]; then validate_corpus "$corpus"; fi
  prepare_corpus custom
}

run_recipe "$@"
