# shellcheck shell=bash disable=SC2034,SC2154
# The embeddings of the ONNX model that --extractor names, with the back end.
extract_neural_embeddings "$dir"
run_embedding_backend "$dir"/{background,enroll,test,adapt}.h5
