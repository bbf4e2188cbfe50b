"""The last three embeddings summed, blind to their order, for any text."""

from zoo import CBOW, Recipe, Train

recipe = Recipe(
    model=CBOW(context=3, embedding_size=128),
    train=Train(
        learning_rate=1e-2,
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
