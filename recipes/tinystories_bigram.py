"""A token bigram with add-alpha smoothing on TinyStories (a 2.2 GB download)."""

from zoo import Data, NGram, Recipe, Target, Tokenizer

recipe = Recipe(
    data=Data(corpus="tinystories", documents="marker", marker="<|endoftext|>"),
    tokenizer=Tokenizer(kind="bpe", vocab_size=4096),
    model=NGram(order=2, smoothing="add-alpha"),
    target=Target(
        metric="valid/bpb",
        value=1.2818,
        or_better=True,
        source="a Korean course chapter on neural language models",
    ),
)
