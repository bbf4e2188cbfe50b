"""A plain tanh RNN for any text, sized for a laptop."""

from zoo import RNN, Recipe, Train

recipe = Recipe(
    model=RNN(hidden_size=256, tied=True, dropout=0.1),
    train=Train(learning_rate=4e-3, weight_decay=0.1, patience=4, valid_tokens=100_000),
)
