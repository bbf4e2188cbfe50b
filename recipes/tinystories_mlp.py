"""Bengio's feed-forward model on TinyStories (a 2.2 GB download). Needs a GPU.

The source gives neither its optimizer nor its length, so the training settings are ours: two
epochs of a small text, or one of the whole corpus.
"""

from zoo import MLP, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="tinystories", documents="marker", marker="<|endoftext|>"),
    tokenizer=Tokenizer(kind="bpe", vocab_size=4096),
    model=MLP(context=6, embedding_size=64, hidden_size=512),
    train=Train(
        token_budget=60_000_000,
        max_epochs=2,
        batch_size=1024,
        window=1,
        shuffle=True,
        learning_rate=5e-3,
        weight_decay=0.05,
    ),
    target=Target(
        metric="valid/bpb",
        value=0.9326,
        or_better=True,
        source="a Korean course chapter on neural language models",
    ),
)
