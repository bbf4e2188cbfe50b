"""The book's two tied LSTMs with dropout on Penn Treebank. Takes four to seven hours on two cores.

The figure was not checked against the book; PyTorch's example gives 75.96 with nearly this recipe.
"""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(hidden_size=650, layers=2, tied=True, dropout=0.5, init="fan_in"),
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
        value=75.76,
        source="Saitoh, Deep Learning from Scratch 2, chapter 6 (unconfirmed)",
    ),
)
