"""AWD-LSTM on WikiText-2, without its fine-tuning. Needs a GPU, and hours.

The source varies the window's length around 70; here it is fixed, as in DeepMind's port.
"""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="wikitext-2", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=33_278),
    model=LSTM(
        embedding_size=400,
        hidden_size=(1150, 1150, 400),
        layers=3,
        tied=True,
        init="by_width",
        token_dropout=0.1,
        input_dropout=0.65,
        between_dropout=0.2,
        dropout=0.4,
        locked_dropout=True,
        weight_drop=0.5,
        activation_penalty=2,
        change_penalty=1,
    ),
    train=Train(
        epochs=750,
        batch_size=80,
        window=70,
        reset_each_epoch=True,
        optimizer="sgd",
        learning_rate=30,
        weight_decay=1.2e-6,
        clipnorm=0.25,
        schedule="constant",
        average_after=5,
    ),
    target=Target(
        metric="test/perplexity",
        value=65.6,
        source="Merity et al. (2018), as given in salesforce/awd-lstm-lm",
    ),
)
