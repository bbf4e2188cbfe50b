"""A tied feed-forward model over the last six tokens, for any text."""

from zoo import MLP, Recipe, Train

recipe = Recipe(
    model=MLP(context=6, embedding_size=96, hidden_size=512, tied=True, dropout=0.1),
    train=Train(
        learning_rate=5e-3,
        weight_decay=0.1,
        patience=4,
        valid_tokens=100_000,
        batch_size=1024,
        window=1,
        shuffle=True,
    ),
)
