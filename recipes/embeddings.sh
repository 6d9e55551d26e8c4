# shellcheck shell=bash disable=SC2034,SC2154  # The driver and the systems share these variables.
# The steps that the embedding systems have in common.

# run_embedding_backend BACKGROUND ENROLL TEST [ADAPT]
# Trains $dir/plda.h5 on the BACKGROUND embeddings, and writes $scores with adaptive S-norm. Held-out background
# speakers choose between cosine and PLDA, and the shrinkage. ADAPT is needed only if --adapt is a directory.
run_embedding_backend() {
  local options=(--scoring auto --optional)
  case ${adapt:-enroll} in
    enroll) options+=(--adapt "$2") ;;
    none) ;;
    *) options+=(--adapt "${4:?run_embedding_backend needs the embeddings of the --adapt directory}") ;;
  esac
  scubm train-plda "${options[@]}" "$1" "$dir/plda.h5"
  scubm score-embeddings --optional --plda "$dir/plda.h5" --cohort "$1" "$2" "$3" "$data/pairs" "$scores"
}

# list_embedding_sets: prints the names of the data directories that need embeddings.
list_embedding_sets() {
  echo background enroll test
  if [[ ${adapt:-enroll} != @(enroll|none) ]]; then echo adapt; fi
}

# check_extractor: fails unless --extractor names a file.
check_extractor() {
  [[ -n ${extractor:-} ]] || fail "neural and best-neural need a model. Give it with --extractor MODEL.onnx."
  [[ -f $extractor ]] || fail "--extractor $extractor is not a file."
}

# extract_neural_embeddings DIRECTORY: writes SET.h5 for each set, with $extractor.
# The options in MODEL.conf, beside MODEL.onnx, apply if that file exists.
extract_neural_embeddings() {
  local set_name audio_rate=8000 options=("${audio_options[@]}")
  check_extractor
  if $wideband; then audio_rate=16000; fi
  if $skip_bad; then options+=(--skip-bad); fi
  if [[ -f ${extractor%.onnx}.conf ]]; then options+=(--config "${extractor%.onnx}.conf"); fi
  for set_name in $(list_embedding_sets); do
    local copy_count=0
    if [[ $set_name == background ]]; then copy_count=1; fi
    scubm extract-embeddings "${options[@]}" --audio-rate "$audio_rate" --copies "$copy_count" -- \
      "$extractor" "$data/$set_name" "$1/$set_name.h5"
  done
}
