"""Small mixtures of a sample of the text, which tell in seconds what is worth doing on all of it.

Context mixing makes a mixture several times as large and about half as fast. It repays that where
a text has a layout, as logs, markup and code have, and hardly at all in prose.
"""

import math
from dataclasses import replace

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Prepared, Stream
from zoo.families.mixture.fitting import fit_mixture
from zoo.families.mixture.model import MixtureModel
from zoo.families.mixture.settings import Mixture
from zoo.machine.threads import one_blas_thread
from zoo.machine.timing import NO_DEADLINE

CONTEXT_STEPS = 100
_LEAST_GAIN = 0.02  # of the score, for which context mixing is kept
_GATE_STEPS = 40
_TRAINING_BYTES = 64_000  # from the end of the training text
_STRETCHES, _BYTES_A_STRETCH = 4, 2000  # from all over the validation text


def bits_per_byte(prepared: Prepared, context_steps: int, progress: Progress) -> float:
    """The score of a mixture with no members, on a sample of the text.

    The sample is about the same whatever the tokenizer, so the scores compare across tokenizers.
    """
    sample = _sample(prepared)
    settings = Mixture(context_steps=context_steps, gate_steps=_GATE_STEPS)
    arrays: dict[str, np.ndarray] = {}
    fit_mixture(settings, sample, [], 0, arrays, NO_DEADLINE, progress)
    valid = sample.streams["valid"]
    model = MixtureModel.from_arrays(settings, arrays, [], sample.boundary_id).for_text(valid.ids)
    with one_blas_thread():
        nats, _ = model.nats(valid.ids[None, :-1], valid.ids[None, 1:], model.initial_state(1))
    return float(nats.sum()) / math.log(2) / valid.bytes


def pays(with_context_mixing: float, without: float) -> bool:
    """Whether context mixing gains enough to be kept, given the score with it and without."""
    return with_context_mixing < (1 - _LEAST_GAIN) * without


def context_mixing_pays(prepared: Prepared, progress: Progress) -> bool:
    mixed = bits_per_byte(prepared, CONTEXT_STEPS, progress)
    return pays(mixed, bits_per_byte(prepared, 0, progress))


def _sample(prepared: Prepared) -> Prepared:
    sizes = np.array([max(len(spelling), 1) for spelling in prepared.tokenizer.spellings])

    def stream_of(pieces: list[np.ndarray]) -> Stream:
        ids = np.concatenate([[prepared.boundary_id], *pieces], dtype=np.int32)
        return Stream(ids, int(sizes[ids[1:]].sum()), lost=0)

    latest_first = prepared.streams["train"].ids[1:][::-1][:_TRAINING_BYTES]
    train = latest_first[np.cumsum(sizes[latest_first]) <= _TRAINING_BYTES][::-1]
    valid = prepared.streams["valid"].ids[1:]
    offsets = np.cumsum(sizes[valid]) - sizes[valid]
    spacing = max(offsets[-1] // _STRETCHES + 1, _BYTES_A_STRETCH)
    stretches = valid[offsets % spacing < _BYTES_A_STRETCH]
    return replace(prepared, streams={"train": stream_of([train]), "valid": stream_of([stretches])})
