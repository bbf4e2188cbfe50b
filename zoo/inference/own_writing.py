"""Text to measure a model on, where none of its own is at hand."""

from data_prep.tokens import Stream
from zoo.inference.sampling import Sampling, continuations
from zoo.text_model import TextModel

_SAMPLES, _TOKENS_EACH = 160, 128


def own_writing(model: TextModel) -> Stream:
    """A text that the model has written, as many short samples.

    One long sample would fall into a loop, which is easy to predict.
    """
    texts = continuations(model, "", Sampling(samples=_SAMPLES, tokens=_TOKENS_EACH, seed=0))
    return model.stream(b"".join(map(model.entry_bytes, texts)))
