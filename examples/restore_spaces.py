"""Puts the spaces back into text that has lost them, by a beam search over `Prefix`es.

    python examples/restore_spaces.py zoo:stories test.txt

It takes the spaces out of each line of the file, prints what it makes of that, and ends with the
share of the words that it restored.
"""

import itertools
import sys
from pathlib import Path

import zoo

BEAM = 8


def restore(model, letters):
    """Each letter follows either at once or after a space."""
    beam = [model.prefix(letters[:1])]
    for letter in letters[1:]:
        longer = model.extend(beam * 2, [letter] * len(beam) + [" " + letter] * len(beam))
        beam = sorted(longer, key=lambda prefix: -prefix.log_probability)[:BEAM]
    return max(beam, key=lambda prefix: prefix.finish()).text


def places_of_words(line):
    """Where each word begins and ends, counted in letters."""
    return set(itertools.pairwise([0, *itertools.accumulate(map(len, line.split()))]))


def main(run, path):
    model, restored, words = zoo.load(run), 0, 0
    for line in Path(path).read_text("utf-8-sig").splitlines():
        print(found := restore(model, "".join(line.split())))
        restored += len(places_of_words(line) & places_of_words(found))
        words += len(line.split())
    print(f"{restored:,} of {words:,} words restored: {restored / max(words, 1):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
