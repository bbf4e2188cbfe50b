"""A speedrun: Penn Treebank in thirty minutes on two cores."""

from zoo import GRU, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=GRU(hidden_size=320, embedding_size=128, tied=True, dropout=0.2, change_penalty=1),
    # The budget leaves a minute for starting and for the final scores.
    train=Train(
        minutes=29,
        batch_size=32,
        window=24,
        learning_rate=5e-3,
        weight_decay=0.15,
        restart_every=32,
        start_from_unigram=True,
    ),
    target=Target(
        metric="test/perplexity",
        value=100,
        tolerance=0,
        or_better=True,
        published=False,
        source="our goal for thirty minutes on two cores",
    ),
)
