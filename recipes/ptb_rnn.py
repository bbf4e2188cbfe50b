"""A tied plain RNN with ReLU on Penn Treebank, tuned to beat Mikolov's."""

from zoo import RNN, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=RNN(
        hidden_size=320,
        embedding_size=128,
        tied=True,
        activation="relu",
        init="by_width",
        dropout=0.15,
        change_penalty=2,
    ),
    train=Train(
        epochs=6,
        batch_size=48,
        window=20,
        restart_every=64,
        start_from_unigram=True,
        learning_rate=4e-3,
        weight_decay=0.2,
    ),
    target=Target(
        metric="test/perplexity",
        value=124.7,
        tolerance=0,
        or_better=True,
        source="Mikolov's thesis (2012), table 4.1, for this family",
    ),
)
