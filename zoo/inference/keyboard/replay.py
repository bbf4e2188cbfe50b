"""How much typing a model saves, on text that is typed again with its suggestions.

docs/typing.md states the protocol. It goes by characters, so its figures compare across tokenizers.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from data_prep.progress import Progress
from data_prep.word_list import is_unspaced, word_pattern
from zoo.inference.keyboard.keys import keys_of

OFFERED, MOST_WORDS = 3, 3000
Suggest = Callable[[str], list[str]]  # the text so far -> the OFFERED words, best first


@dataclass
class Typing:
    words: int = 0
    keys: int = 0  # that the text takes with no suggestions
    keys_used: int = 0
    first: int = 0  # words that were the first suggestion before any of their keys
    among_three: int = 0

    def figures(self, prefix: str = "") -> dict[str, float]:
        shares = {"keystrokes_saved": 1 - self.keys_used / self.keys}
        shares |= {"top1": self.first / self.words, "top3": self.among_three / self.words}
        return {prefix + key: value for key, value in shares.items()}


def replay(suggest: Suggest, documents: Iterable[str], progress: Progress) -> Typing:
    """Of their first MOST_WORDS words. Each document is typed from its start."""
    typing = Typing()
    for document in documents:
        matches = [*itertools.islice(word_pattern().finditer(document), MOST_WORDS - typing.words)]
        is_cut = typing.words + len(matches) == MOST_WORDS
        text, entered = document[: matches[-1].end()] if is_cut else document, 0
        for match in matches:
            progress.advance("typing", typing.words, MOST_WORDS)
            start, word, first = match.start(), match[0], suggest(text[: match.start()])
            right = [one for one in first if _is_next(one, word, text, start)]
            typing.words += 1
            typing.first += bool(right) and right[0] == first[0]
            typing.among_three += bool(right)
            if start < entered:  # a phrase that was taken has entered it
                continue
            typing.keys_used += len(keys_of(text[entered:start]))
            taken, keys = max(right, key=len, default=None), 0
            for begun in () if taken else _stages(word):
                keys += 1
                if word in suggest(text[:start] + begun):
                    taken = word
                    break
            typing.keys_used += keys + 1  # a tap, or the word's last key
            entered = start + len(taken or word)
            entered += bool(taken) and not is_unspaced(word) and text[entered : entered + 1] == " "
        typing.keys_used += len(keys_of(text[entered:]))
        typing.keys += len(keys_of(text))
        if is_cut:
            break
    return typing


def _is_next(suggestion: str, word: str, text: str, start: int) -> bool:
    return text.startswith(suggestion, start) if is_unspaced(word) else suggestion == word


def _stages(word: str) -> Iterator[str]:
    """What has been typed of it after each key but the last."""
    stages = [
        word[:at] + (letter if count == len(keys) else keys[:count])
        for at, letter in enumerate(word)
        for keys in [keys_of(letter)]
        for count in range(1, len(keys) + 1)
    ]
    return iter(stages[:-1])
