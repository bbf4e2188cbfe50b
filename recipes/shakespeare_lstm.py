"""A tied LSTM on Shakespeare, tuned on validation."""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="shakespeare", documents="stream"),
    tokenizer=Tokenizer(kind="bpe", vocab_size=1024),
    model=LSTM(hidden_size=256, tied=True, dropout=0.2),
    train=Train(
        epochs=8, learning_rate=1e-2, weight_decay=0.15, restart_every=32, start_from_unigram=True
    ),
    target=Target(
        metric="valid/bpb",
        value=2.08,
        tolerance=0,
        or_better=True,
        published=False,
        source="our goal for twenty minutes on two cores",
    ),
)
