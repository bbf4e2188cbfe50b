"""Places where the last few tokens stood before: in the training text, and in the recent text."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from data_prep.progress import Progress
from zoo.families.mixture.arrays import Array, Operations
from zoo.families.mixture.index import Index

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
_RECENT_HASH_BITS = 32
_LATEST = 12  # places taken from the recent text for each of those orders
# A place that matches at a higher order is listed there, and must not count twice.
_LEAST_LENGTHS = np.repeat(_RECENT_ORDERS, _LATEST)
_TOO_LONG = np.repeat([*_RECENT_ORDERS[1:], DEPTH + 1], _LATEST)


def _hashing(orders: np.ndarray) -> np.ndarray:
    """The matrix that takes a context to its hash of each order."""
    longest = orders[-1]
    return (np.arange(longest)[:, None] < orders) * _MULTIPLIERS[:longest, None]


_HASHING, _RECENT_HASHING = _hashing(_ORDERS), _hashing(_RECENT_ORDERS)


class Matches(NamedTuple):
    """For each of N tokens, P places where its context stood."""

    followers: Array  # the token that came next there
    lengths: Array  # of the match; 0 where there is none
    ages: Array | None = None  # how many tokens ago, if it is in the recent text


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


def in_training_text(xp: Operations, index: Mapping[str, Array], contexts: Array) -> Matches:
    """Find matches for `contexts` [N, DEPTH], which run backwards from the latest token."""
    keys = index["text_keys"]
    own_row = xp.searchsorted(keys, _keys(xp, contexts))[:, None]
    near = own_row + np.arange(-_NEAREST // 2, _NEAREST // 2)
    inside = xp.minimum(xp.maximum(near, 0), keys.shape[0] - 1)
    places = xp.take(index["text_places"], inside)
    followers, lengths = _compared(xp, index["text"], places, contexts)
    return Matches(followers, lengths * xp.ints(near == inside))


def in_recent_text(
    xp: Operations, history: Array, now: Array, contexts: Array, reach: Array, vocab_size: int
) -> Matches:
    """Find matches for `contexts` [N, DEPTH] in the text that has just been read.

    `history` is rows of text, backwards and end to end, and `now` [N] are places in it. Each looks
    back by at most its `reach`, which keeps it within its own row.
    """
    # Only places that share their last token with a context can match it.
    last_tokens = contexts[:, 0]
    ones = xp.ones(xp.shape(now)[0])
    is_last = xp.scatter_add(xp.zeros(vocab_size + 1), last_tokens, ones) > 0
    known = xp.nonzero(xp.take(is_last, history[:-DEPTH]))
    index = Index.of(xp, _recent_keys(xp, history, known), known[:, None])
    now = now[:, None]
    places, _ = index.before(xp, _recent_keys(xp, history, now[:, 0]), now, np.arange(_LATEST))
    places = xp.reshape(places, (-1, len(_RECENT_ORDERS) * _LATEST))

    ages = places - now
    followers, lengths = _compared(xp, history, xp.maximum(places - 1, 0), contexts)
    is_in_reach = (ages > 0) & (ages <= reach[:, None])
    is_match = xp.ints(is_in_reach & (lengths >= _LEAST_LENGTHS) & (lengths < _TOO_LONG))
    return Matches(followers, lengths * is_match, ages * is_match)


def _compared(xp: Operations, text: Array, places: Array, contexts: Array) -> tuple[Array, Array]:
    """The token at each of `places` [N, P], and how far the text before it equals the context."""
    found = xp.slices(text, places, DEPTH + 1)
    return xp.ints(found[..., 0]), xp.count_leading(found[..., 1:] == contexts[:, None])


def _keys(xp: Operations, contexts: Array) -> Array:
    """The key of each context in the training text's index.

    The lowest order's hash is in the highest bits, so a longer match is a nearer key.
    """
    hashes = xp.without_lowest_bits(xp.ints(contexts) @ _HASHING, _POOR_BITS)
    return xp.reduce_sum(xp.lowest_bits(hashes, _BITS) * _PLACE_VALUES, 1)


def _keys_along(text: np.ndarray) -> np.ndarray:
    """`_keys` of every context in a stretch of text, from a running sum, which is far quicker."""
    text = text.astype(np.int64)
    count = len(text) - DEPTH + 1
    sums = np.zeros(count, np.int64)
    keys = np.zeros(count, np.int64)
    for shorter, order, bits in zip([0, *_ORDERS], _ORDERS, _BITS, strict=False):
        for back in range(shorter, order):
            sums += text[back : back + count] * _MULTIPLIERS[back]
        keys = keys << bits | (sums >> _POOR_BITS) & (2**bits - 1)
    return keys


def _recent_keys(xp: Operations, history: Array, places: Array) -> Array:
    """[places, orders]: the hash of each context, with the number of its order above it."""
    hashes = xp.ints(xp.slices(history, places, len(_RECENT_HASHING))) @ _RECENT_HASHING
    orders = np.arange(len(_RECENT_ORDERS))
    return orders * 2**_RECENT_HASH_BITS + xp.lowest_bits(hashes, _RECENT_HASH_BITS)
