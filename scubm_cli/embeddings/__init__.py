"""Speaker embeddings: i-vectors, ONNX extractors, and the back end that scores them."""
