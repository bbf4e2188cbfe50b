"""Zaremba's small two-layer LSTM on Penn Treebank.

The paper sums the loss over a window; the rate and the clip here are the same steps for its mean.
"""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(hidden_size=200, layers=2, dropout=0, init="uniform", init_scale=0.1),
    train=Train(
        epochs=13,
        batch_size=20,
        window=20,
        reset_each_epoch=True,
        optimizer="sgd",
        learning_rate=20,
        clipnorm=0.25,
        schedule="step",
        decay_after=4,
        decay_factor=0.5,
    ),
    target=Target(
        metric="test/perplexity",
        value=115.91,
        source="Zaremba et al. (2014), as run by TensorFlow's PTB tutorial",
    ),
)
