"""Places where the last few tokens stood before: in the training text, and in the recent text."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from data_prep.progress import Progress
from zoo.families.mixture.arrays import Array, Operations

DEPTH = 32  # tokens of context that are compared; a longer match counts as this long
# A context's hash of order n is the sum of its last n tokens, each times one of these.
_MULTIPLIERS = np.array([pow(6_364_136_223_846_793_005, n + 1, 2**35 - 31) for n in range(DEPTH)])

_NEAREST = 32  # places taken from the training text
_ORDERS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32])
_BITS = np.array([13, 10, 8, 6, 5, 4, 4, 3, 3, 3, 2, 2])  # of each order's hash, in a key
_PLACE_VALUES = 2 ** (_BITS.sum() - _BITS.cumsum())
_POOR_BITS = 20  # the lowest of a hash, which mix the tokens least
_CHUNK = 1 << 14

_RECENT_ORDERS = np.array([1, 2, 3, 6])
_LATEST = 12  # places taken from the recent text for each of those
_POSITIONS, _GROUPS = 2**29, 2**32  # how many a key has room for
# A place that matches at a higher order is listed there, and must not count twice.
_LEAST, _TOO_LONG = np.repeat([_RECENT_ORDERS, [*_RECENT_ORDERS[1:], DEPTH + 1]], _LATEST, 1)

_HASHING, _RECENT_HASHING = (
    (np.arange(orders[-1])[:, None] < orders) * _MULTIPLIERS[: orders[-1], None]
    for orders in (_ORDERS, _RECENT_ORDERS)
)


class Places(NamedTuple):
    """For each of N tokens, P places."""

    followers: Array  # the token that came next there
    lengths: Array  # of the match; 0 where there is none
    ages: Array | None = None  # how many tokens ago


def index_of(ids: np.ndarray, vocab_size: int, progress: Progress) -> dict[str, np.ndarray]:
    """The text backwards, and its places sorted so that those with like contexts are neighbours."""
    before_the_start = np.full(DEPTH, vocab_size + 1)  # which no context matches
    text = np.concatenate([ids[::-1], before_the_start], dtype=np.int32)
    keys = np.empty(len(ids) - 1, np.int64)
    for start in range(0, len(keys), _CHUNK):
        progress.advance("indexing", start, len(keys))
        stop = min(start + _CHUNK, len(keys))
        keys[start:stop] = _keys_along(text[start + 1 : stop + DEPTH])
    order = np.argsort(keys, kind="stable")
    return {"text": text, "text_keys": keys[order], "text_places": order.astype(np.int32)}


def in_training_text(xp: Operations, index: Mapping[str, Array], contexts: Array) -> Places:
    """`contexts` [N, DEPTH] run backwards from the latest token."""
    keys = index["text_keys"]
    near = xp.searchsorted(keys, _keys(xp, contexts))[:, None]
    near = near + np.arange(-_NEAREST // 2, _NEAREST // 2)
    inside = xp.minimum(xp.maximum(near, 0), keys.shape[0] - 1)
    found = xp.runs(index["text"], xp.take(index["text_places"], inside), DEPTH + 1)
    lengths = xp.leading(found[..., 1:] == contexts[:, None])
    return Places(xp.ints(found[..., 0]), lengths * xp.ints(near == inside))


def in_recent_text(
    xp: Operations, history: Array, latest: Array, contexts: Array, reach: Array, vocab_size: int
) -> Places:
    """`history` is rows of text, backwards and end to end, and `latest` [N] are places in it.

    Each looks back by at most its `reach`, which keeps it within its own row.
    """
    # Only places that share their last token with a context can match it.
    is_wanted = xp.added(xp.zeros(vocab_size + 1), contexts[:, 0], xp.floats(latest + 1)) > 0
    places = xp.nonzero(xp.take(is_wanted, history[:-DEPTH]))
    known = xp.sort(xp.reshape(_recent_keys(xp, history, places), (-1,)))
    own = xp.reshape(_recent_keys(xp, history, latest), (-1,))
    following = xp.searchsorted(known, own)[:, None] + np.arange(1, _LATEST + 1)
    keys = xp.take(known, xp.minimum(following, xp.shape(known)[0] - 1))
    is_alike = (keys // _POSITIONS == own[:, None] // _POSITIONS) & (following < xp.shape(known)[0])
    places = xp.masked(keys, _POSITIONS - 1) * xp.ints(is_alike)
    places = xp.reshape(places, (-1, len(_RECENT_ORDERS) * _LATEST))
    ages = places - latest[:, None]
    found = xp.runs(history, xp.maximum(places, 1) - 1, DEPTH + 1)
    lengths = xp.leading(found[..., 1:] == contexts[:, None])
    counts = (ages > 0) & (ages <= reach[:, None]) & (lengths >= _LEAST) & (lengths < _TOO_LONG)
    counts = xp.ints(counts)
    return Places(xp.ints(found[..., 0]), lengths * counts, ages * counts)


def _keys(xp: Operations, contexts: Array) -> Array:
    """The lowest order's hash is in the highest bits, so a longer match is a nearer key."""
    hashes = xp.ints(contexts) @ _HASHING // 2**_POOR_BITS
    return xp.total(xp.masked(hashes, 2**_BITS - 1) * _PLACE_VALUES, 1)


def _keys_along(text: np.ndarray) -> np.ndarray:
    """`_keys` of every context in a stretch of text, from a running sum, which is far quicker."""
    text, count = text.astype(np.int64), len(text) - DEPTH + 1
    sums, keys = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for shorter, order, bits in zip([0, *_ORDERS], _ORDERS, _BITS, strict=False):
        for back in range(shorter, order):
            sums += text[back : back + count] * _MULTIPLIERS[back]
        keys = keys << bits | (sums >> _POOR_BITS) & (2**bits - 1)
    return keys


def _recent_keys(xp: Operations, history: Array, places: Array) -> Array:
    """They sort by order, then by context, and then from the latest place to the earliest."""
    hashes = xp.ints(xp.runs(history, places, len(_RECENT_HASHING))) @ _RECENT_HASHING
    groups = xp.masked(hashes, _GROUPS - 1) + _GROUPS * np.arange(len(_RECENT_ORDERS))
    return groups * _POSITIONS + places[:, None]
