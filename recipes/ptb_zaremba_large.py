"""Zaremba's large two-layer LSTM on Penn Treebank. Needs a GPU.

The paper sums the loss over a window; the rate and the clip here are the same steps for its mean.
"""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(hidden_size=1500, layers=2, dropout=0.65, init="uniform", init_scale=0.04),
    train=Train(
        epochs=55,
        batch_size=20,
        window=35,
        reset_each_epoch=True,
        optimizer="sgd",
        learning_rate=35,
        clipnorm=0.2857,
        schedule="step",
        decay_after=14,
        decay_factor=1 / 1.15,
    ),
    target=Target(
        metric="test/perplexity",
        value=78.29,
        source="Zaremba et al. (2014), as run by TensorFlow's PTB tutorial",
    ),
)
