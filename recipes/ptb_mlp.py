"""A tied feed-forward model on Penn Treebank, tuned to beat Mikolov's."""

from zoo import MLP, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=MLP(context=6, embedding_size=128, hidden_size=512, tied=True, dropout=0.15),
    train=Train(
        epochs=4, batch_size=1024, window=1, shuffle=True, learning_rate=4e-3, weight_decay=0.15
    ),
    target=Target(
        metric="test/perplexity",
        value=140.2,
        tolerance=0,
        or_better=True,
        source="Mikolov's thesis (2012), table 4.1, for this family",
    ),
)
