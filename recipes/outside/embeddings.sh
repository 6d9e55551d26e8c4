# shellcheck shell=bash disable=SC2034,SC2154
# The back end on another program's embeddings. $1 is a file or directory, as for import-embeddings, that is keyed by
# the utterance ids of $data. Background utterances may be absent from it.

# Print an utterance id that names different audio in two sets, if there is one. One vector cannot serve both.
find_ambiguous_id() {
  local set_name
  for set_name in $(list_embedding_sets); do
    if [[ -f $data/$set_name/segments ]]; then cat "$data/$set_name/segments"; else cat "$data/$set_name/wav.scp"; fi
  done | awk '!found && $1 in lines && lines[$1] != $0 { print $1; found = 1 } { lines[$1] = $0 }'
}

import_embedding_sets() {
  local set_name ambiguous_id options
  ambiguous_id=$(find_ambiguous_id)
  [[ -z $ambiguous_id ]] ||
    fail "the utterance id $ambiguous_id names different audio in two sets, so $1 cannot hold both. Make the ids unique."
  for set_name in $(list_embedding_sets); do
    options=(--subset --utt2spk "$data/$set_name/utt2spk")
    if [[ -f $data/$set_name/spk2gender ]]; then options+=(--spk2gender "$data/$set_name/spk2gender"); fi
    if [[ $set_name == background ]] || $skip_bad; then options+=(--allow-missing); fi
    scubm import-embeddings "${options[@]}" -- "$1" "$dir/$set_name.h5"
  done
}

import_embedding_sets "$1"
run_embedding_backend "$dir"/{background,enroll,test,adapt}.h5
