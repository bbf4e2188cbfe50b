"""The book's first RNN, which learns 1,000 words of Penn Treebank by heart.

The book prints no figure. Its code ends at a training perplexity near 5.5, but any one run is
largely luck: these are unclipped steps on 50 words each, and the figure is of the last epoch alone.
"""

from zoo import RNN, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    # 5,639 bytes are the first 1,000 words, of 418 kinds.
    data=Data(corpus="ptb", documents="lines", max_bytes=5639),
    tokenizer=Tokenizer(kind="word", vocab_size=418),
    model=RNN(hidden_size=100, init="fan_in"),
    train=Train(
        epochs=100,
        batch_size=10,
        window=5,
        optimizer="sgd",
        learning_rate=0.1,
        clipnorm=None,
        schedule="constant",
        log_every=20,
        validate_every=200,
        valid_tokens=10_000,
    ),
    target=Target(
        metric="train/perplexity",
        value=5.5,
        tolerance=0.27,
        or_better=True,
        published=False,
        source="what the code of Deep Learning from Scratch 2, chapter 5, gives when run",
    ),
)
