"""The mixture's arithmetic: whole distributions, no look ahead, and its parts by hand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from data_prep.progress import Progress
from data_prep.tokens import Prepared, Stream
from tests.fake_clock import FakeClock
from tests.helpers import STORED, source_of
from zoo.contract import Predictor
from zoo.evaluation.scorer import token_nats
from zoo.families.mixture import arrays, candidates, fitting, gate_fitting, matches, neural_cache
from zoo.families.mixture.decayed_counts import Decay, DecayedCounts
from zoo.families.mixture.gate import Evidence, Gate
from zoo.families.mixture.model import FOLDS, MixtureModel, fold_of
from zoo.inference.sampling import Sampling, draw_tokens
from zoo.machine.timing import NO_DEADLINE, Deadline

SIZE = 12


class Bigram(Predictor):
    """A member whose answers are known, with a state that is not flat."""

    def __init__(self, logits):
        self.logits = logits.astype(np.float32)

    def initial_state(self, batch_size):
        return np.zeros((batch_size, 2, 3), np.int32)

    def step(self, tokens, state):
        assert (state.shape[1:], state.dtype) == ((2, 3), np.int32)
        return self.logits[tokens], state + 1


def phrases(count, seed, size=SIZE):
    """Text with much to copy: a few phrases of its own, with noise between."""
    random = np.random.default_rng(seed)
    known = [random.integers(1, size, random.integers(3, 45)) for _ in range(6)]
    parts = [[0]]
    while sum(map(len, parts)) < count:
        parts += [known[random.integers(6)], random.integers(size, size=2), [0]]
    return np.concatenate(parts)[:count].astype(np.int32)


def prepared_of(train, valid, size=SIZE):
    spellings = [bytes([byte]) for byte in np.resize([*b"\n 0123abcd.,"], size)]
    return Prepared(
        folder=None,
        text=SimpleNamespace(reading=SimpleNamespace(documents="stream")),
        tokenizer=SimpleNamespace(vocab_size=size, spellings=spellings, newline_id=0),
        streams={"train": Stream(train, 1, 0), "valid": Stream(valid, 1, 0)},
    )


def fitted(train, valid, members=(), size=SIZE, **settings):
    settings = {"context_steps": 0} | settings
    mixture, made = zoo.Mixture(members=[f"m{n}" for n in range(len(members))], **settings), {}
    mixture.fit(prepared_of(train, valid, size), members, 0, made, NO_DEADLINE, Progress())
    return mixture.combine(made, members, 0)


@pytest.fixture(scope="module", params=["alone", "with a member", "short window", "no window"])
def model(request):
    member = Bigram(np.random.default_rng(0).normal(size=(SIZE, SIZE)))
    window = {"short window": 40, "no window": 0}.get(request.param, 2000)
    train = np.concatenate([phrases(900, 0), phrases(600, 1)])
    members, steps = ([], 0) if request.param == "alone" else ([member], 20)
    return fitted(train, phrases(1200, 1), members, recent=window, context_steps=steps)


def read(model, tokens):
    return model.probabilities(tokens, model.initial_state(len(tokens)))[0]


def test_every_distribution_sums_to_one_and_gives_each_token_something(model):
    tokens = np.stack([phrases(600, 1), phrases(600, 2), np.full(600, 3, np.int32)])
    forms = [model, model.for_text(phrases(1200, 1))]
    if forgetful := model.without_recent_text():
        forms.append(forgetful)
    for one in forms:
        p = read(one, tokens)
        np.testing.assert_allclose(p.sum(-1, dtype=np.float64), 1, atol=2e-6)
        assert p.min() > 0


def test_the_score_of_a_token_is_its_place_in_that_distribution(model):
    ids = np.stack([phrases(400, 1), phrases(400, 2)])
    nats, _ = model.nats(ids[:, :-1], ids[:, 1:], model.initial_state(2))
    logits, _ = model.step(ids[:, :-1], model.initial_state(2))
    expected = -np.take_along_axis(logits, ids[:, 1:, None], -1)[..., 0]
    np.testing.assert_allclose(nats, expected, atol=1e-5)


@pytest.mark.parametrize("at", [0, 17, 130, 249])
def test_nothing_that_the_gate_sees_depends_on_the_token_to_come_or_any_after_it(model, at):
    ids = phrases(256, 1)[None]
    other = np.where(np.arange(256) > at, (ids + 1) % SIZE, ids).astype(np.int32)
    ours, theirs = (
        model.reader.read(x, model.reader.first_state)[0].evidence for x in (ids, other)
    )
    for one, another in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(one[: at + 1], another[: at + 1])
    assert (ours.context[at + 1] != theirs.context[at + 1]).any()
    np.testing.assert_array_equal(read(model, ids)[:, : at + 1], read(model, other)[:, : at + 1])


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_cuts_of_a_text_nor_its_neighbours_change_anything(model, seed):
    ids, random = phrases(420, seed), np.random.default_rng(seed)
    state, found = model.initial_state(2), []
    # The neighbour has read more, and so has a fuller window.
    state[1] = model.step(phrases(300, 9)[None], model.initial_state(1))[1][0]
    for piece in np.split(ids, [1, 2, 3, *np.sort(random.choice(range(4, 120), 5, False))]):
        p, state = model.probabilities(np.stack([piece, piece[::-1]]), state)
        found.append(p[0])
    assert state.shape == model.initial_state(2).shape
    np.testing.assert_allclose(np.concatenate(found), read(model, ids[None])[0], atol=2e-5)


@pytest.mark.parametrize("context_steps", [0, 100])
def test_noise_costs_its_full_entropy_and_little_more(context_steps):
    train, valid, test = (
        np.random.default_rng(seed).integers(SIZE, size=6000, dtype=np.int32) for seed in range(3)
    )
    train[0] = 0
    model = fitted(train, valid, context_steps=context_steps)
    for ids in (valid, test):
        assert np.log(SIZE) - 0.002 < token_nats(model, ids).mean() < np.log(SIZE) + 0.03


def test_it_copies_what_it_has_just_read_unless_kept_from_that():
    size = 200
    model = fitted(phrases(3000, 0, size), phrases(3000, 1, size), size=size)
    new = np.random.default_rng(5).integers(1, size, 30)
    ids = np.concatenate([[0], new, [0], new])
    nats, plain = (token_nats(one, ids) for one in (model, model.without_recent_text()))
    assert nats[:30].mean() > 4 and plain[35:].mean() > 4 and nats[35:].mean() < 0.5
    credits = model.credits(ids)
    assert credits["a match in the recent text"][35:].min() > 0.8
    np.testing.assert_allclose(sum(credits.values()), 1, atol=1e-5)


@pytest.mark.parametrize("steps", [0, 50])
def test_while_it_writes_a_long_match_or_a_loop_is_not_followed(steps):
    size = 200
    model = fitted(phrases(3000, 0, size), phrases(3000, 1, size), size=size, context_steps=steps)
    new = np.random.default_rng(5).integers(1, size, 30)
    ids = np.concatenate([[0], new, [0], new], dtype=np.int32)[None]
    nats, _ = model.nats(ids[:, :-1], ids[:, 1:], model.writing_state())
    assert nats[0, 35:42].mean() < 0.5 and nats[0, 42:].mean() > 4
    loop = np.array([[0, *[7, 150, 31, 99] * 4]], np.int32)
    written, scored = (
        model.nats(loop[:, :-1], loop[:, 1:], state)[0][0, 8:].mean()
        for state in (model.writing_state(), model.initial_state(1))
    )
    assert written > 4 and scored < 1


def test_without_the_recent_text_only_the_last_tokens_matter():
    model = fitted(phrases(1500, 1), phrases(1200, 1), recent=500).without_recent_text()
    ending = phrases(60, 1)
    one, other = (read(model, np.append(phrases(200, n), ending)[None]) for n in (1, 2))
    np.testing.assert_allclose(one[0, -20:], other[0, -20:], atol=1e-6)


def test_each_stretch_of_the_validation_text_is_scored_by_a_gate_that_never_saw_it(monkeypatch):
    seen, fit = [], gate_fitting.fit_gate

    def spy(examples, rows, *rest):
        seen.append(rows)
        return fit(examples, rows, *rest)

    monkeypatch.setattr("zoo.families.mixture.fitting.fit_gate", spy)
    valid = phrases(1601, 1)
    model = fitted(phrases(1500, 0), valid)
    scored, folds = token_nats(model, valid), np.arange(1600) // 100 % FOLDS
    np.testing.assert_array_equal(fold_of(np.arange(1602), 1600), [*folds, FOLDS, FOLDS])
    for fold in range(FOLDS):
        own = np.flatnonzero(folds == fold)
        assert not np.isin(own, seen[fold]).any() and len(seen[fold]) >= 1200
        stored = {
            key: np.stack([array[fold]] * (FOLDS + 1)) if key.startswith("gate/") else array
            for key, array in model.reader.stored.items()
        }
        alone = replace(model, reader=replace(model.reader, stored=stored))
        nats, _ = alone.nats(valid[None, :-1], valid[None, 1:], alone.initial_state(1))
        np.testing.assert_allclose(scored[own], nats[0, own], atol=1e-4)
    assert type(model.for_text(phrases(1601, 2))) is MixtureModel


class Bars(Progress, list):
    def advance(self, task, done, total, detail=""):
        self.append((task, done, total))


@pytest.mark.parametrize(
    ("seconds", "load", "lowers"),
    [
        (200, lambda now: 1, set()),
        (60, lambda now: 1, {"gate_tokens", "gate_steps"}),
        (150, lambda now: 1 if now < 3 else 2.5, {"gate_tokens", "gate_steps"}),
    ],
)
def test_under_a_deadline_it_leaves_time_for_scoring_and_can_be_repeated(
    monkeypatch, seconds, load, lowers
):
    monkeypatch.setattr(fitting, "FEWEST_GATE_TOKENS", 256)
    monkeypatch.setattr(fitting, "FEWEST_GATE_STEPS", 2)
    clock, bars, made = FakeClock(monkeypatch, load), Bars(), {}
    clock.charge_for_mixing(a_token=0.01, a_step=0.1)
    train = phrases(1500, 0)
    valid = phrases(3500, 1)
    mixture = zoo.Mixture(gate_steps=40, context_steps=0)
    lowered = mixture.fit(prepared_of(train, valid), [], 0, made, Deadline(seconds), bars)
    scores = token_nats(mixture.combine(made, [], 0), valid)
    assert lowered.keys() == lowers
    assert clock.now < 1.1 * seconds and (clock.now > 0.9 * seconds or not lowers)
    assert all(done <= total for _, done, total in bars)
    for task in (fitting.WEIGHING, fitting.FITTING):
        _, done, total = [bar for bar in bars if bar[0] == task][-1]
        assert done == total
    again = fitted(train, valid, **{"gate_steps": 40} | lowered)
    np.testing.assert_array_equal(token_nats(again, valid), scores)


@pytest.mark.parametrize("tokens", [2, 5, 70, 400])
def test_it_is_never_worse_than_its_best_member_however_short_the_text(tokens):
    random = np.random.default_rng(tokens)
    truth = Bigram(random.normal(size=(SIZE, SIZE)) * 2)
    ids = [0]
    for _ in range(tokens):
        ids.append(np.argmax(truth.logits[ids[-1]] + random.gumbel(size=SIZE)))
    valid = np.array(ids, np.int32)
    model = fitted(phrases(tokens, 0), valid, [truth])
    assert token_nats(model, valid).sum() <= token_nats(truth, valid).sum() * (1 + 1e-5)


def match_length(text, place, context):
    """How many tokens the text up to `place` shares with the end of `context`."""
    pairs = zip(text[: place + 1][::-1], context[::-1][: matches.DEPTH], strict=False)
    return [*(a == b for a, b in pairs), False].index(False)


@pytest.mark.parametrize("seed", range(3))
def test_the_index_finds_the_longest_match_in_the_training_text(seed):
    text, asked = phrases(2000, seed), phrases(2300, seed)[2000:]
    index = matches.index_of(text, SIZE, Progress())
    own = arrays.slices(index["text"], index["text_places"] + 1, matches.DEPTH)
    np.testing.assert_array_equal(index["text_keys"], matches._keys(arrays, own))
    contexts = np.stack([asked[end - matches.DEPTH : end][::-1] for end in range(40, 300, 7)])
    found = matches.in_training_text(arrays, index, contexts)
    for context, followers, lengths in zip(contexts, *found[:2], strict=True):
        every = {(match_length(text, at, context[::-1]), text[at + 1]) for at in range(1999)}
        assert set(zip(lengths[lengths > 0], followers[lengths > 0], strict=True)) <= every
        # Keys are of some orders only, and are no guide between two of those.
        indexed = [order for order in (1, 2, 3, 4, 5, 6, 8, 10, 12, 16) if order <= max(every)[0]]
        assert lengths.max() >= indexed[-1]


@pytest.mark.parametrize("reach", [25, 400])
def test_the_recent_places_are_the_latest_of_each_order_within_reach(reach):
    text = phrases(400, 3)
    history = np.concatenate([text[::-1], np.full(matches.DEPTH, SIZE)], dtype=np.int32)
    latest = np.arange(0, 400, 13)
    contexts, reaches = arrays.slices(history, latest, matches.DEPTH), np.full(len(latest), reach)
    found = matches.in_recent_text(arrays, history, latest, contexts, reaches, SIZE)
    for now, followers, lengths, ages in zip(399 - latest, *found, strict=True):
        every = [
            (now - at, match_length(text, at, text[: now + 1]), text[at + 1])
            for at in range(now - 1, max(now - reach, 0) - 1, -1)
        ]
        expected = {p for n in (1, 2, 3, 6) for p in [p for p in every if p[1] >= n][:12]}
        ours = [place for place in zip(ages, lengths, followers, strict=True) if place[1]]
        assert sorted(ours) == sorted(expected)


def test_candidates_are_distinct_and_the_longest_and_latest_come_first():
    train = matches.Matches(np.array([[*range(20), 5, 5]]), np.array([[2] * 19 + [0, 9, 1]]))
    lately = matches.Matches(np.array([[0, 5, 30]]), np.array([[2, 3, 1]]), np.array([[7, 1, 2]]))
    tokens, is_real, is_recent = (
        row[0, ::-1] for row in candidates.candidates_of(arrays, [train, lately])
    )
    assert tokens[:2].tolist() == [5, 0] and is_recent[:3].tolist() == [False, True, False]
    assert is_real.all() and len(set(tokens) - {19, 30}) == candidates.CANDIDATES


def test_decayed_counts_by_hand():
    random = np.random.default_rng(0)
    tokens, before = random.integers(5, size=(2, 9)), random.random((2, 3, 5), np.float32)
    decayed = DecayedCounts(before, tokens, Decay.for_window(4096, 16).first(arrays, 9))
    counts, expected = before, []
    for column in tokens.T:
        counts = counts * 0.5 ** (1 / np.array([[16], [128], [1024]])) + np.eye(5)[column, None]
        expected.append(counts)
    expected = np.stack(expected, 1).reshape(18, 3, 5)
    found = decayed.counts(arrays, np.tile(np.arange(5), (18, 1)))
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_allclose(decayed.after(arrays), counts, rtol=1e-5)


def test_the_neural_cache_by_hand():
    random = np.random.default_rng(0)
    keys, text = random.normal(size=(14, 4)).astype(np.float32), random.integers(5, size=14)
    keys /= np.linalg.norm(keys, axis=1, keepdims=True)
    visible = neural_cache.visible_keys(8, 6)
    mass = neural_cache.cached_weights(arrays, keys[None, ::-1], 6, text[None, ::-1], visible, 5)
    for now, p in zip(range(8, 14), mass / mass.sum(1, keepdims=True), strict=True):
        weights = np.exp(12 * keys[now - 8 : now] @ keys[now])
        expected = np.bincount(text[now - 7 : now + 1], weights, 5) / weights.sum()
        np.testing.assert_allclose(p, expected, atol=1e-5)


def test_the_gates_gradient_against_finite_differences():
    random = np.random.default_rng(0)
    is_open = np.column_stack([np.ones(9), random.random((9, 6)) < 0.7])
    evidence = Evidence(random.normal(size=(9, 5)), random.normal(size=(9, 4, 6)), is_open)
    examples = gate_fitting.Examples(evidence, random.random((9, 7)), random.random(9))
    shapes = [(5, 2 * 2 + 3 + 1), (8,), (2, 3), (6, 2), (2, 1), (6, 1)]
    gate = Gate(*(random.normal(size=shape) for shape in shapes), np.eye(7)[0] * 0.1)
    for weight, slope in zip(gate, gate_fitting.gradient(gate, examples), strict=False):
        for at in np.ndindex(weight.shape):
            before = examples.nats(gate)
            weight[at] += 1e-7
            rise = np.average(examples.nats(gate) - before, weights=examples.importance)
            assert rise / 1e-7 == pytest.approx(slope[at], abs=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("is_stored", [True, False])
def test_tensorflow_computes_the_same_over_several_windows(is_stored):
    import tensorflow as tf

    if is_stored:
        source = source_of(STORED / "mixture")
    else:
        keys = {"model.context_steps": 30, "model.gate_steps": 20, "model.recent": 400}
        source = zoo.run("mixture", keys, text="story.txt", offline=True, quiet=True).source
    model = source.predictor()
    _, initial_state, step = model.as_tensorflow()
    ids = np.asarray(source.held_out("valid").ids, np.int32)
    tokens = np.stack([np.resize(ids, 600), np.resize(ids[::-1], 600)])
    specs = [
        tf.TensorSpec([None, None], tf.int32),
        tf.TensorSpec([None, model.initial_state(1).size]),
    ]
    traced = tf.function(step, specs, autograph=False)
    first, state = traced(tokens[:, :1], initial_state(2))
    rest, state = traced(tokens[:, 1:], state)
    expected, after = model.step(tokens, model.initial_state(2))
    np.testing.assert_allclose(np.concatenate([first, rest], 1), expected, atol=2e-3)
    np.testing.assert_allclose(state, after, atol=2e-3, rtol=1e-4)


@pytest.mark.long
def test_samples_neither_loop_nor_recite():
    model = zoo.run("mixture", {"data.max_bytes": 200_000}, offline=True, quiet=True).source
    text = model.weights["text"][::-1]
    _, draws = draw_tokens(model.text_model(), "", Sampling(samples=8, seed=0))
    samples = np.array([next(draws) for _ in range(400)]).T

    def runs(ids):
        return [tuple(ids[at : at + 20]) for at in range(len(ids) - 20)]

    known = set(runs(text.tolist()))
    each = [runs(sample.tolist()) for sample in samples]
    assert np.mean([run in known for sample in each for run in sample]) < 0.05
    assert np.mean([len(set(sample)) / len(sample) for sample in each]) > 0.95
