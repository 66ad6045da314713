"""Sentence vectors from MiniLM, on this machine. The first import downloads 23 MB."""

import os

# Both libraries read these as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


def _download(name: str) -> str:
    return hf_hub_download(MODEL, name, revision=REVISION)


_options = onnxruntime.SessionOptions()
_options.intra_op_num_threads = 1
_session = onnxruntime.InferenceSession(_download("onnx/model_quantized.onnx"), _options)
_tokenizer = Tokenizer.from_file(_download("tokenizer.json")).compile()


def encode(text: str) -> np.ndarray:
    """A unit vector.

    Texts go one at a time and unpadded: this model scales its numbers to fit the whole batch, so
    a text's vector would otherwise depend on its neighbours.
    """
    ids = np.array([_tokenizer.encode(text, padding=None).ids], dtype=np.int64)
    feed = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    vector = _session.run(None, feed)[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)
