"""What a mixture remembers between calls, and the one flat array that the contract makes of it."""

from typing import NamedTuple

from zoo.families.mixture.arrays import Array, Operations


class MixtureState(NamedTuple):
    """A mixture's state by name. Each field has B rows, and one that it has no use for is empty.

    Whatever is kept for each token runs backwards from the latest.
    """

    is_writing: Array  # [B, 1]: 1 while it generates, when it must hold back from copying
    filled: Array  # [B, 1]: how much of the window holds text
    window: Array  # [B, window + DEPTH]: the recent text
    cache_keys: Array  # [B, places, KEY_SIZE]: of the neural cache
    decayed_counts: Array  # [B, half-lives, V]
    context_text: Array  # [B, tokens]: the recent text, as far as context mixing looks back
    context_keys: Array  # [B, tokens, contexts]: the hashes of its contexts there
    members: tuple[Array, ...]  # each one's own state, with Kneser-Ney's first

    def arrays(self) -> list[Array]:
        return [*self[:-1], *self.members]

    def flat(self, xp: Operations) -> Array:
        """The state as one array [B, size], in float32, which is exact for integers to 2 ** 24."""
        rows = xp.shape(self.filled)[0]
        pieces = [xp.floats(xp.reshape(array, (rows, -1))) for array in self.arrays()]
        return xp.concatenate(pieces, 1)

    def filled_from(self, xp: Operations, flat: Array) -> "MixtureState":
        """Undo `flat`. This state, which has one row, gives the shapes and the types."""
        rows = xp.shape(flat)[0]
        start = 0
        arrays = []
        for like in self.arrays():
            piece = xp.reshape(flat[:, start : start + like.size], (rows, *like.shape[1:]))
            arrays.append(xp.cast(piece, like.dtype))
            start += like.size
        own = len(self) - 1
        return MixtureState._make([*arrays[:own], tuple(arrays[own:])])


def pushed(xp: Operations, kept: Array, new: Array) -> Array:
    """Put `new` [B, T, ...] at the front of `kept` [B, S, ...], and drop as many of its oldest."""
    size, count = kept.shape[1], xp.shape(new)[1]
    latest = xp.cast(new[:, ::-1][:, :size], kept.dtype)
    after = xp.concatenate([latest, kept[:, : xp.maximum(size - count, 0)]], 1)
    return xp.reshape(after, (xp.shape(kept)[0], *kept.shape[1:]))
