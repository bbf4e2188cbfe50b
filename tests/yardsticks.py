"""Pretrained models for the tests: tiny random ones, and distilgpt2."""

import pytest

import zoo
from tests.helpers import story

END, START, CONTEXT, VOCABULARY = "<|endoftext|>", "<s>", 16, 320


def save_tiny(folder, kind="gpt2", seed=0, start=None, adds_start=True):
    """With more logits than tokens, as many real models have. `start` is its start token."""
    transformers, torch = map(pytest.importorskip, ("transformers", "torch"))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": VOCABULARY, "max_position_embeddings": CONTEXT, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(
        kind, **sizes, initializer_range=0.5, bos_token_id=0, eos_token_id=0
    )
    torch.manual_seed(seed)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer = _with_byte_fallback() if kind == "llama" else _byte_level()
    if start:
        from tokenizers.processors import TemplateProcessing

        tokenizer.add_special_tokens([start])
    if start and adds_start:
        special = [(start, tokenizer.token_to_id(start))]
        tokenizer.post_processor = TemplateProcessing(f"{start} $A", special_tokens=special)
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=END, bos_token=start
    )
    wrapped.save_pretrained(folder)
    return folder


def _byte_level():
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    texts = [story(), *["\n\n"] * 999]
    tokenizer.train_from_iterator(texts, 300, show_progress=False, special_tokens=[END])
    return tokenizer._tokenizer


def _with_byte_fallback():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    pieces = [END, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "t", "▁a", "at"]
    ids = {piece: i for i, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(ids, [("▁", "a"), ("a", "t")], byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    return tokenizer


def reference_nats(folder, ids):
    """Each token by a call of its own, on the context that the manual says it has."""
    import torch
    import transformers

    network, half, nats = (
        transformers.AutoModelForCausalLM.from_pretrained(folder),
        CONTEXT // 2,
        [],
    )
    for place in range(len(ids) - 1):
        context = ids[max(place // half - 1, 0) * half : place + 1]
        with torch.inference_mode():
            logits = network(torch.tensor([context])).logits[0, -1]
        nats.append(-float(logits.log_softmax(-1)[ids[place + 1]]))
    return nats


def plain_pass_nats(folder, ids):
    """Of each of ids[1:], from one call."""
    import torch
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.inference_mode():
        log_p = network(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)
    return [-float(log_p[place, token]) for place, token in enumerate(ids[1:])]


def distilgpt2(overrides):
    settings = {"model.source": "distilbert/distilgpt2", **overrides}
    try:
        return zoo.run("gpt2", settings, text="story.txt", offline=True, quiet=True)
    except zoo.UserError as error:
        if not str(error).startswith(("cannot get", "a pretrained model needs")):
            raise
        pytest.skip(f"needs distilgpt2: {error}")
