"""Embeds each line of standard input with all-MiniLM-L6-v2, and prints its unit vector on a line."""

import importlib
import sys

MODEL = "Xenova/all-MiniLM-L6-v2"  # The ONNX form of sentence-transformers/all-MiniLM-L6-v2.


def main() -> None:
    # They are installed only where this runs, so the type checker can't see them.
    hub, numpy, onnx, tokenizers = map(
        importlib.import_module, ["huggingface_hub", "numpy", "onnxruntime", "tokenizers"]
    )
    tokenizer = tokenizers.Tokenizer.from_file(hub.hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    options = onnx.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnx.InferenceSession(hub.hf_hub_download(MODEL, "onnx/model.onnx"), options)
    for line in sys.stdin:
        ids = numpy.array([tokenizer.encode(line.strip()).ids], dtype="int64")
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        print(*(f"{each:.6f}" for each in mean / numpy.linalg.norm(mean)))


if __name__ == "__main__":
    main()
