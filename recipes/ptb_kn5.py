"""The classic counted baseline on Penn Treebank: a Kneser-Ney 5-gram."""

from zoo import Data, NGram, Recipe, Target, Tokenizer

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=NGram(order=5, smoothing="kneser-ney"),
    target=Target(
        metric="test/perplexity",
        value=141.2,
        tolerance=0.005,
        source="Mikolov's thesis (2012), table 4.1",
    ),
)
