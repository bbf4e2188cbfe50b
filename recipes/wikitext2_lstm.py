"""A tied LSTM on WikiText-2 that trains within an hour on a laptop."""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="wikitext-2", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=33_278),
    model=LSTM(hidden_size=256, embedding_size=96, tied=True, dropout=0.1),
    train=Train(
        epochs=2,
        batch_size=32,
        window=32,
        learning_rate=8e-3,
        weight_decay=0.1,
        restart_every=32,
        start_from_unigram=True,
    ),
    target=Target(
        metric="test/perplexity",
        value=140,
        tolerance=0,
        or_better=True,
        published=False,
        source="our goal for an hour on two cores",
    ),
)
