"""The book's two tied LSTMs with dropout, at width 200. Takes about 80 minutes on two cores.

These are the defaults of PyTorch's example, given `--tied`.
"""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(hidden_size=200, layers=2, tied=True, dropout=0.2, init="by_width"),
    train=Train(
        epochs=40,
        batch_size=20,
        window=35,
        reset_each_epoch=True,
        optimizer="sgd",
        learning_rate=20,
        clipnorm=0.25,
        schedule="plateau",
        decay_factor=0.25,
    ),
    target=Target(
        metric="test/perplexity",
        value=87.17,
        source="PyTorch's example word_language_model, with --tied",
    ),
)
