"""Fitting context mixing on the training text, where each place may look only at earlier ones.

That is how a compressor learns, and it gives far more examples than the validation text could.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from data_prep.progress import Progress
from zoo.families.mixture import arrays as xp
from zoo.families.mixture.context_mixing.contexts import CONTEXTS
from zoo.families.mixture.context_mixing.features import MIXER
from zoo.families.mixture.context_mixing.mixer import PLACES, ContextMixer
from zoo.families.mixture.context_mixing.text import LOOK_BACK
from zoo.families.mixture.context_mixing.token_kinds import TokenKinds
from zoo.families.mixture.gate_fitting import Examples, fit_gate, useful_steps
from zoo.families.mixture.index import Index

MIXING_CONTEXTS = "mixing contexts"  # a task, in steps
MOST_TOKENS = 1 << 18  # from the end of the training text; the index takes up to 200 bytes for each
_FLOOR = 1e-5  # kept for the tokens that are no candidates
_EASY_SHARE = 0.6  # a token is easy if so many of the contexts had it last time
_EASY_IMPORTANCE = 8  # easy tokens teach little, so they are drawn so much less often


def fit_mixer(
    stored: Mapping[str, np.ndarray],
    spellings: Sequence[bytes],
    steps: int,
    seed: int,
    progress: Progress,
) -> dict[str, np.ndarray]:
    """Returns context mixing's arrays, given those of a mixture that has indexed its text."""
    kinds = TokenKinds.of(spellings)._asdict()
    made = {f"mixer/kinds/{name}": array for name, array in kinds.items()}
    mixer = ContextMixer(xp, {**stored, **made}, [*CONTEXTS], MIXER.names(), window=0)

    # The text runs backwards, and each place but the last token's has a follower.
    text = stored["text"][: min(len(stored["text_places"]), MOST_TOKENS) + 1].astype(np.int64)
    before_it = np.full((1, LOOK_BACK + 1), len(spellings))
    keys = np.ascontiguousarray(mixer.keys(text[None, ::-1], before_it)[::-1])
    places = np.arange(1, len(text))
    index = Index.of(xp, keys[1:], places[:, None])

    importance = np.where(_is_easy(index, text, len(CONTEXTS)), _EASY_IMPORTANCE, 1)
    pool = np.repeat(places, _EASY_IMPORTANCE // importance[1:])

    def examples_at(now: np.ndarray) -> Examples:
        found, is_found = index.before(xp, keys[now], now[:, None], np.arange(PLACES))
        history = mixer.history_in(text, found, is_found, now[:, None])
        candidates, evidence = mixer.choices(history, text[now])
        has_come = (candidates == text[now - 1, None]) & (evidence.is_open[:, 1:] > 0)
        p = np.column_stack([~has_come.any(1), has_come]).astype(np.float32)
        return Examples(evidence, p, importance[now].astype(np.float32))

    steps = min(steps, useful_steps(len(places)))
    done = itertools.count(1)

    def after_step() -> None:
        progress.advance(MIXING_CONTEXTS, next(done), steps)

    gate = fit_gate(examples_at, pool, np.array([_FLOOR]), seed, steps, after_step)
    return {
        **made,
        **{f"mixer/gate/{name}": array for name, array in gate._asdict().items()},
        "mixer/index": index.with_only_the_latest(PLACES).entries,
        "mixer/contexts": np.array(mixer.contexts),
        "mixer/features": np.array(mixer.features),
    }


def _is_easy(index: Index, text: np.ndarray, contexts: int) -> np.ndarray:
    """For each place: whether most of its contexts had the same follower the time before."""
    keys, places = index.keys_and_places()
    followers = text[places - 1]
    as_before = (keys[:-1] == keys[1:]) & (followers[:-1] == followers[1:])
    return np.bincount(places[:-1][as_before], minlength=len(text)) > _EASY_SHARE * contexts
