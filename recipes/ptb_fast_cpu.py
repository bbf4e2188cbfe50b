"""A speedrun: Penn Treebank in thirty minutes on two cores."""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(
        hidden_size=448,
        embedding_size=256,
        tied=True,
        token_dropout=0.08,
        input_dropout=0.3,
        dropout=0.25,
        weight_drop=0.3,
        change_penalty=2,
    ),
    # The budget leaves a minute for starting and for the final scores.
    train=Train(
        minutes=28.7,
        batch_size=32,
        window=24,
        precision="auto",
        softmax="sampled",
        softmax_draws=768,
        learning_rate=6e-3,
        weight_decay=0.1,
        schedule="linear",
        warmup=0.02,
        restart_every=64,
        start_from_unigram=True,
        validate_every=2400,
    ),
    target=Target(
        metric="test/perplexity",
        value=75.8,
        tolerance=0,
        or_better=True,
        published=False,
        source="our goal for thirty minutes on two cores: the figure of ptb-lstm-tied",
    ),
)
