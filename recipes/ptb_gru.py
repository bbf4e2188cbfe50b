"""A tied GRU on Penn Treebank that trains in two minutes on a laptop."""

from zoo import GRU, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=GRU(hidden_size=256, embedding_size=128, tied=True),
    train=Train(
        epochs=2,
        batch_size=32,
        window=16,
        softmax="sampled",
        softmax_draws=768,
        learning_rate=7e-3,
        weight_decay=0.08,
        schedule="linear",
        restart_every=32,
        start_from_unigram=True,
        valid_tokens=10_000,
    ),
    target=Target(
        metric="test/perplexity",
        value=100,
        tolerance=0,
        or_better=True,
        published=False,
        source="our goal for two minutes on two cores",
    ),
)
