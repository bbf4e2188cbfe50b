"""A plain tanh RNN for any text, sized for a laptop."""

from zoo import RNN, Recipe, Train

recipe = Recipe(
    model=RNN(hidden_size=256, tied=True, dropout=0.1, init="by_width"),
    train=Train(
        learning_rate=4e-3,
        weight_decay=0.1,
        restart_every=16,
        start_from_unigram=True,
        patience=4,
        valid_tokens=100_000,
    ),
)
