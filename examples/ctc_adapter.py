"""Any zoo model as the language model of pyctcdecode, a beam search for speech and OCR.

    decoder = BeamSearchDecoderCTC(Alphabet.build_alphabet(labels), ZooLanguageModel(model))
    text = decoder.decode(log_probabilities)  # [frames, labels]

Train the model on text that is spelled as the labels are: in one case, and with no punctuation.
pyctcdecode 0.5 asks for an old NumPy that it does not need, so install it with
`pip install --no-deps pyctcdecode pygtrie`.
"""

from typing import NamedTuple

import zoo


class State(NamedTuple):
    words: zoo.Prefix
    with_space: zoo.Prefix  # which says that the last word is whole


class ZooLanguageModel:
    """A word scores `alpha` times its log-probability, plus `beta`."""

    order = 1_000_000  # the decoder merges texts that end in so many of the same words

    def __init__(self, model, alpha=0.5, beta=1.5):
        self.start, self.alpha, self.beta = model.prefix(), alpha, beta

    def get_start_state(self):
        return State(self.start, self.start)

    def score(self, state, word, is_last_word=False):
        words = state.with_space.extend(word) if word else state.words
        after = State(words, words.extend(" "))
        total = words.finish() if is_last_word else after.with_space.log_probability
        gain = self.alpha * (total - state.with_space.log_probability)
        return gain + (self.beta if word else 0), after

    def score_partial_token(self, letters):
        """The decoder gives no context for a word that is not yet whole."""
        return self.alpha * self.start.extend(letters).log_probability
