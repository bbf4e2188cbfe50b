"""A speedrun: Penn Treebank in eight minutes on one H100. Not yet run or tuned on one."""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(
        embedding_size=400,
        hidden_size=(1024, 400),
        layers=2,
        tied=True,
        token_dropout=0.1,
        input_dropout=0.4,
        between_dropout=0.25,
        dropout=0.4,
        locked_dropout=True,
        weight_drop=0.5,
        activation_penalty=2,
        change_penalty=1,
    ),
    # The budget leaves half a minute for starting and for the final scores.
    train=Train(
        minutes=7.5,
        batch_size=64,
        window=50,
        learning_rate=3e-3,
        weight_decay=0.1,
        restart_every=32,
        start_from_unigram=True,
    ),
    target=Target(
        metric="test/perplexity",
        value=68,
        tolerance=0,
        or_better=True,
        published=False,
        source="our goal for eight minutes on one H100",
    ),
)
