"""A tied plain RNN on Penn Treebank, tuned to beat Mikolov's."""

from zoo import RNN, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    # From Keras's orthogonal start, the state can settle in a second, useless resting point.
    model=RNN(hidden_size=400, embedding_size=128, tied=True, dropout=0.1, init="by_width"),
    train=Train(
        epochs=7, batch_size=32, window=24, restart_every=32, learning_rate=1.3e-3, weight_decay=0.2
    ),
    target=Target(
        metric="test/perplexity",
        value=124.7,
        tolerance=0,
        or_better=True,
        source="Mikolov's thesis (2012), table 4.1, for this family",
    ),
)
