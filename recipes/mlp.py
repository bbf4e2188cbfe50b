"""A tied feed-forward model over the last six tokens, for any text."""

from zoo import MLP, Recipe, Train

recipe = Recipe(
    model=MLP(context=6, embedding_size=96, hidden_size=512, tied=True),
    train=Train(
        learning_rate=4e-3,
        schedule="linear",
        window=1,
        shuffle=True,
        start_from_unigram=True,
        patience=4,
        valid_tokens=40_000,
    ),
    fit_to_text=True,
    scale_to_minutes=True,
)
