"""The book's one-layer LSTM on Penn Treebank."""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(hidden_size=100, init="fan_in"),
    train=Train(
        epochs=4,
        batch_size=20,
        window=35,
        optimizer="sgd",
        learning_rate=20,
        clipnorm=0.25,
        schedule="constant",
    ),
    target=Target(
        metric="test/perplexity",
        value=136.08,
        source="Saitoh, Deep Learning from Scratch 2, chapter 6",
    ),
)
