"""How much typing a model saves, on text that is typed again with its suggestions.

docs/typing.md states the protocol. It goes by characters, so its figures compare across tokenizers.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from data_prep.progress import Progress
from data_prep.word_list import is_unspaced, word_pattern
from zoo.inference.keyboard.keys import keys_of

OFFERED, MOST_WORDS = 3, 3000
Suggest = Callable[[str], list[str]]  # the text so far -> the OFFERED words, best first


@dataclass
class Typing:
    """The counts from typing a text with suggestions."""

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
    """Type the documents' first MOST_WORDS words. Each document is typed from its start."""
    typing = Typing()
    for document in documents:
        matches = [*itertools.islice(word_pattern().finditer(document), MOST_WORDS - typing.words)]
        is_cut = typing.words + len(matches) == MOST_WORDS
        text = document[: matches[-1].end()] if is_cut else document
        entered = 0  # characters of the text
        for match in matches:
            progress.advance("typing", typing.words, MOST_WORDS)
            start, word = match.start(), match[0]
            offered = suggest(text[:start])
            right = [one for one in offered if _is_next(one, word, text, start)]
            typing.words += 1
            if right:
                typing.among_three += 1
                if right[0] == offered[0]:
                    typing.first += 1
            if start < entered:  # a phrase that was taken has entered it
                continue
            typing.keys_used += len(keys_of(text[entered:start]))
            if right:
                taken, keys = max(right, key=len), 0
            else:
                taken, keys = _type_until_offered(suggest, text[:start], word)
            typing.keys_used += keys + 1  # a tap, or the word's last key
            entered = start + len(taken or word)
            if taken and not is_unspaced(word) and text[entered : entered + 1] == " ":
                entered += 1  # a tap enters the space too
        typing.keys_used += len(keys_of(text[entered:]))
        typing.keys += len(keys_of(text))
        if is_cut:
            break
    return typing


def _type_until_offered(suggest: Suggest, before: str, word: str) -> tuple[str, int]:
    """Type a word's keys but the last. Returns the word if it is offered, or "", and the keys."""
    stages = _stages(word)
    for keys, begun in enumerate(stages, 1):
        if word in suggest(before + begun):
            return word, keys
    return "", len(stages)


def _is_next(suggestion: str, word: str, text: str, start: int) -> bool:
    return text.startswith(suggestion, start) if is_unspaced(word) else suggestion == word


def _stages(word: str) -> list[str]:
    """What has been typed of the word after each key but the last."""
    stages = []
    for at, letter in enumerate(word):
        keys = keys_of(letter)
        stages += [word[:at] + keys[:count] for count in range(1, len(keys))]
        stages.append(word[: at + 1])
    return stages[:-1]
