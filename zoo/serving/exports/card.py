"""The README of an export: what the model is, its scores, and code that runs it."""

from zoo.legible import markdown
from zoo.store.run import Run

_SAVED_MODEL = """import tensorflow as tf

model = tf.saved_model.load(".")
state = model.initial_state(1)
token = tf.constant([[{boundary}]])  # every text starts from the boundary token
ids = []
for _ in range(50):
    logits, state = model.step(token, state)
    token = tf.random.categorical(logits[:, -1], 1, dtype=tf.int32)
    ids.append(int(token[0, 0]))
"""
_PIECES = """
import sentencepiece

pieces = sentencepiece.SentencePieceProcessor(model_file="tokenizer.model")
print(pieces.decode([{newline} if i == {end} else i for i in ids]))
"""
_TEXT = """print(model.decode(ids).numpy().decode())

# Or text in and text out: a prompt, how many tokens, the temperature and a seed.
print(model.generate("The", 50, 0.8, 0).numpy().decode())
print(float(model.score("The end.")))  # the natural log of its probability
"""
_KERAS = """import keras
import numpy as np

model = keras.saving.load_model("model.keras")  # ids [batch, time] -> logits [batch, time, tokens]
ids = np.array([[{boundary}, 2, 3, 2]])  # your own text's ids, after the boundary token
model.compile(keras.optimizers.Adam(1e-4), keras.losses.SparseCategoricalCrossentropy(True))
model.fit(ids[:, :-1], ids[:, 1:])
"""
_ONNX = """import json

import numpy as np
import onnxruntime

model = onnxruntime.InferenceSession("model.onnx")
tokens = np.array([[{boundary}]], np.int32)  # every text starts from the boundary token
first = json.loads(model.get_modelmeta().custom_metadata_map["initial_state"])
state = np.array([first["values"]], first["dtype"])
logits, state = model.run(["logits", "next_state"], {{"tokens": tokens, "state": state}})
print(logits[0, -1].argmax())
"""
_EMBEDDINGS = """import numpy as np

# vectors.tsv and tokens.tsv are for TensorFlow's Embedding Projector; embeddings.txt is word2vec.
vectors = np.loadtxt("vectors.tsv", delimiter="\\t", ndmin=2)
tokens = open("tokens.tsv", encoding="utf-8").read().splitlines()
print(tokens[-1], vectors[-1])
"""


def card(run: Run, format: str) -> str:
    record, tokenizer = run.record, run.tokenizer
    scores = {k: v for k, v in run.metrics().items() if k.startswith(("valid/", "test/"))}
    code = {"keras": _KERAS, "onnx": _ONNX, "embeddings": _EMBEDDINGS}.get(format) or (
        _SAVED_MODEL + (_TEXT if tokenizer.kind in ("word", "char", "byte") else _PIECES)
    )
    if format == "keras" and record.family in ("mogrifier", "transformer"):
        code = f"from zoo import LanguageModelLayer  # tells Keras of this layer\n\n{code}"
    # A foreign tokenizer may have no piece for the end of a document: its id is then the last.
    newline = tokenizer.newline_id if tokenizer.newline_id != tokenizer.end_id else 0
    code = code.format(boundary=record.boundary_id, newline=newline, end=tokenizer.end_id)
    return "\n".join(
        [
            f"# {markdown(run.name)}",
            "",
            f"A language model ({markdown(record.family)}, {record.parameters:,} parameters) over "
            f"{record.vocab_size:,} {markdown(tokenizer.kind)} tokens, trained on "
            f"{markdown(record.corpus)} by the recipe {markdown(record.recipe)} of keras-lm-zoo. "
            "`run.json` holds every setting.",
            "",
            "| score | value |",
            "|---|---|",
            *(f"| {markdown(key)} | {value:.5g} |" for key, value in scores.items()),
            "",
            "Run this in the export's folder:",
            "",
            f"```python\n{code}```",
            "",
        ]
    )
