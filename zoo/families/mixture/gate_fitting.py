"""Fitting a gate by AdamW, with its gradient written out, so that it needs no framework."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zoo.families.base.interpolation import mixture_weights
from zoo.families.mixture import arrays
from zoo.families.mixture.gate import Evidence, Gate

LEAST_P = 1e-37  # a probability that float32 still holds
_UNITS = 32
_BATCH, _MOST_PASSES = 256, 16
_SAMPLE = 2048  # examples that set the features' scales and the first weights
_LEARNING_RATE, _WARM_UP_STEPS = 0.015, 20
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.99, 1e-8
_EXAMPLES_FOR_A_DECAY_OF_1, _MOST_DECAY = 12_000, 3  # few examples are soon learnt by heart
_LEAST_FIRST_SHARE = 1e-3
_LEAST_SPREAD = 0.3  # standardising a feature that hardly varies would blow it up


class Examples(NamedTuple):
    """The N tokens that a gate is fitted on."""

    evidence: Evidence
    p: np.ndarray  # [N, parts + candidates]: what each gives the token that came
    importance: np.ndarray  # [N]: how many tokens each stands for

    def at(self, rows: np.ndarray) -> "Examples":
        evidence = Evidence(*(array[rows] for array in self.evidence))
        return Examples(evidence, self.p[rows], self.importance[rows])

    def nats(self, gate: Gate) -> np.ndarray:
        return -np.log(np.vecdot(gate.weights(arrays, self.evidence), self.p) + LEAST_P)


def useful_steps(examples: int) -> int:
    """The most steps worth taking. More would only learn so many examples by heart."""
    return _MOST_PASSES * examples // _BATCH


def fit_gate(
    examples_at: Callable[[np.ndarray], Examples],
    rows: np.ndarray,
    floor: np.ndarray,
    seed: int,
    steps: int,
    after_step: Callable[[], object],
) -> Gate:
    """Fit a gate to the examples in `rows` alone.

    `floor` is the least weight of each of the first parts.
    """
    random = np.random.default_rng(seed)
    sample = examples_at(random.choice(rows, min(_SAMPLE, len(rows)), replace=False))
    scales = _Scales.of(sample.evidence)
    gate = _first_gate(sample, floor, random)
    learnt = gate[:-1]  # all but the floor
    # Adam's running means of each gradient, and of its square.
    means = [np.zeros_like(weight) for weight in learnt]
    squares = [np.zeros_like(weight) for weight in learnt]
    decay = min(_EXAMPLES_FOR_A_DECAY_OF_1 / len(rows), _MOST_DECAY)
    for step in range(1, steps + 1):
        batch = examples_at(random.choice(rows, _BATCH))
        grads = gradient(gate, batch._replace(evidence=scales.standardised(batch.evidence)))
        rate = _LEARNING_RATE * min(step / _WARM_UP_STEPS, 1 - (step - 1) / steps)
        for weight, grad, mean, square in zip(learnt, grads, means, squares, strict=True):
            mean += (1 - _BETA_1) * (grad - mean)
            square += (1 - _BETA_2) * (grad**2 - square)
            if weight.ndim > 1:  # biases do not decay
                weight *= 1 - rate * decay
            size = np.sqrt(square / (1 - _BETA_2**step)) + _EPSILON
            weight -= rate / (1 - _BETA_1**step) * mean / size
        after_step()
    return scales.folded_into(gate)


def gradient(gate: Gate, examples: Examples) -> list[np.ndarray]:
    """The gradient of the mean loss at each of the gate's arrays but its floor.

    It goes through `Gate.layers` backwards.
    """
    context, candidates, _ = examples.evidence
    p, importance = examples.p, examples.importance
    hidden, each, softmax = gate.layers(arrays, examples.evidence)
    gated = softmax * (1 - gate.floor.sum())
    p_of_the_mixture = np.vecdot(gated + gate.floor, p)[:, None] + 1e-30
    d_scores = gated * (np.vecdot(softmax, p)[:, None] - p) / p_of_the_mixture
    d_scores *= (importance / importance.sum())[:, None]
    d_parts, d_candidates = np.split(d_scores, [gate.parts.shape[1]], 1)

    d_hidden = (d_parts @ gate.parts.T) * (hidden > 0)
    d_each = (each > 0) * gate.candidate_out[:, 0]
    d_each *= d_candidates[..., None]
    d_projected = np.concatenate(
        [d_hidden, d_each.sum(1), d_parts, d_candidates.sum(1, keepdims=True)], 1
    )
    features = candidates.swapaxes(1, 2)
    return [
        context.T @ d_projected,  # context
        d_projected.sum(0),  # context_bias
        hidden.T @ d_parts,  # parts
        (features @ d_each).sum(0),  # candidate
        each.reshape(d_candidates.size, -1).T @ d_candidates.reshape(-1, 1),  # candidate_out
        (features @ d_candidates[..., None]).sum(0),  # candidate_skip
    ]


def fixed_gate(examples: Examples, part: int) -> Gate:
    """A gate that gives all the weight to one part."""
    return _first_gate(examples, np.eye(part + 1)[part], np.random.default_rng(0))


def _first_gate(sample: Examples, floor: np.ndarray, random: np.random.Generator) -> Gate:
    """The gate that fitting starts from. It gives the best fixed weights, whatever the context."""
    context, candidates, is_open = sample.evidence
    p = sample.p
    count, features = candidates.shape[1:]
    parts = p.shape[1] - count
    copied = p[:, parts:].sum(1) / np.maximum(is_open[:, parts:].sum(1), 1)
    shares = mixture_weights(-np.log(np.column_stack([p[:, :parts], copied]).T + 1e-30))
    shares[-1] /= count

    def drawn(inputs: int, outputs: int) -> np.ndarray:
        return random.normal(0, inputs**-0.5, (inputs, outputs))

    gate = Gate(
        context=np.pad(drawn(context.shape[1], 2 * _UNITS), [(0, 0), (0, parts + 1)]),
        context_bias=np.concatenate([np.zeros(2 * _UNITS), np.log(shares + _LEAST_FIRST_SHARE)]),
        parts=np.zeros((_UNITS, parts)),
        candidate=drawn(features, _UNITS),
        candidate_out=np.zeros((_UNITS, 1)),
        candidate_skip=np.zeros((features, 1)),
        floor=np.pad(floor, (0, p.shape[1] - len(floor))),
    )
    return Gate(*(array.astype(np.float32) for array in gate))


class _Scale(NamedTuple):
    mean: np.ndarray  # of each feature
    factor: np.ndarray  # 1 over its spread

    @classmethod
    def of(cls, rows: np.ndarray) -> "_Scale":
        return cls(rows.mean(0), 1 / np.maximum(rows.std(0), _LEAST_SPREAD))

    def standardised(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.mean
        centred *= self.factor
        return centred


class _Scales(NamedTuple):
    """A gate is fitted on features that have a mean of 0 and a spread of about 1."""

    context: _Scale
    candidate: _Scale

    @classmethod
    def of(cls, evidence: Evidence) -> "_Scales":
        context, candidates, is_open = evidence
        real = candidates[is_open[:, -candidates.shape[1] :] > 0]
        return cls(_Scale.of(context), _Scale.of(real if len(real) else candidates[0]))

    def standardised(self, evidence: Evidence) -> Evidence:
        return evidence._replace(
            context=self.context.standardised(evidence.context),
            candidates=self.candidate.standardised(evidence.candidates),
        )

    def folded_into(self, gate: Gate) -> Gate:
        """The gate that does the same as `gate` on features that are not standardised."""
        context = gate.context * self.context.factor[:, None]
        candidate = gate.candidate * self.candidate.factor[:, None]
        skip = gate.candidate_skip * self.candidate.factor[:, None]
        bias = gate.context_bias - self.context.mean @ context
        bias[_UNITS : 2 * _UNITS] -= self.candidate.mean @ candidate
        bias[-1:] -= self.candidate.mean @ skip
        return gate._replace(
            context=context, context_bias=bias, candidate=candidate, candidate_skip=skip
        )
