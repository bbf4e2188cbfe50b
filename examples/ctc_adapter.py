"""Any zoo model as the language model of pyctcdecode, a beam search for speech and OCR.

    decoder = BeamSearchDecoderCTC(Alphabet.build_alphabet(labels), ZooLanguageModel(model))
    text = decoder.decode(log_probabilities)  # [frames, labels]

Train the model on text that is spelled as the labels are: in one case, and with no punctuation.
pyctcdecode 0.5 asks for an old NumPy that it does not need, so install it with
`pip install --no-deps pyctcdecode pygtrie`.
"""

from typing import NamedTuple

import zoo

UNLISTED_NATS = 10


class State(NamedTuple):
    words: zoo.Prefix
    with_space: zoo.Prefix  # which says that the last word is whole


class ZooLanguageModel:
    """A word scores `alpha` times its log-probability, plus `beta`.

    A model of pieces can spell anything. Given a `vocabulary`, any other word costs more.
    """

    order = 1_000_000  # the decoder merges texts that end in so many of the same words

    def __init__(self, model, alpha=0.5, beta=1.5, vocabulary=()):
        self.start, self.alpha, self.beta = model.prefix(), alpha, beta
        self.vocabulary = set(vocabulary)
        self.beginnings = {word[:n] for word in self.vocabulary for n in range(len(word) + 1)}

    def get_start_state(self):
        return State(self.start, self.start)

    def score(self, state, word, is_last_word=False):
        words = state.with_space.extend(word) if word else state.words
        after = State(words, words.extend(" "))
        total = words.finish() if is_last_word else after.with_space.log_probability
        gain = total - state.with_space.log_probability - penalty(word, self.vocabulary)
        return self.alpha * gain + (self.beta if word else 0), after

    def score_partial_token(self, letters):
        """The decoder gives no context for a word that is not yet whole."""
        log_probability = self.start.extend(letters).log_probability
        return self.alpha * (log_probability - penalty(letters, self.beginnings))


def penalty(letters, listed):
    return UNLISTED_NATS if letters and listed and letters not in listed else 0
