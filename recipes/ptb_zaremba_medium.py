"""Zaremba's medium two-layer LSTM on Penn Treebank. Needs a GPU.

The paper sums the loss over a window; the rate and the clip here are the same steps for its mean.
"""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(hidden_size=650, layers=2, dropout=0.5, init="uniform", init_scale=0.05),
    train=Train(
        epochs=39,
        batch_size=20,
        window=35,
        reset_each_epoch=True,
        optimizer="sgd",
        learning_rate=35,
        clipnorm=0.1429,
        schedule="step",
        decay_after=6,
        decay_factor=0.8,
    ),
    target=Target(
        metric="test/perplexity",
        value=82.07,
        source="Zaremba et al. (2014), as run by TensorFlow's PTB tutorial",
    ),
)
