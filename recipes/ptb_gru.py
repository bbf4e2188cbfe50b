"""A tied GRU on Penn Treebank that trains in minutes on a laptop."""

from zoo import GRU, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=GRU(hidden_size=256, embedding_size=128, tied=True, dropout=0.15),
    train=Train(epochs=4, batch_size=32, window=24, learning_rate=5e-3, weight_decay=0.15),
    target=Target(
        metric="test/perplexity",
        value=110,
        tolerance=0,
        or_better=True,
        published=False,
        source="our goal for an hour on two cores",
    ),
)
