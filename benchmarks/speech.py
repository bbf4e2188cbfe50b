"""Word error rates of wav2vec2 under pyctcdecode: alone, with KenLM, and with zoo's runs.

python -m benchmarks.speech valid.txt test.txt model.arpa RUN...

The files have a sentence a line, in lower case and with no punctuation. Piper speaks the first
sentences of each, and white noise is added. Each model's weights are chosen on the first file.
It needs torch, transformers, piper-tts, kenlm and what examples/ctc_adapter.py needs.
"""

import functools
import itertools
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

import zoo

_RECOGNIZER, _RATE = "facebook/wav2vec2-base-960h", 16_000
_VOICES, _VOICE = "rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx"
_SENTENCES, _WORDS = (50, 120), range(6, 17)  # to choose on and to report; in each
_DECIBELS_ABOVE_NOISE = 10
_WEIGHTS = list(itertools.product((0.6, 0.9, 1.2), (1, 3)))  # alpha and beta
_BEAM = 16
_ADAPTER = Path(__file__).parents[1] / "examples" / "ctc_adapter.py"

Heard = list[tuple[str, np.ndarray]]  # each sentence, and the log-probabilities of its frames


@click.command()
@click.argument("files", nargs=2)
@click.argument("arpa")
@click.argument("runs", nargs=-1)
def main(files: tuple[str, str], arpa: str, runs: tuple[str, ...]) -> None:
    from pyctcdecode import Alphabet, BeamSearchDecoderCTC, build_ctcdecoder
    from pyctcdecode.language_model import load_unigram_set_from_arpa

    labels, hear = _listener()
    valid, test = (
        [(line, hear(line)) for line in _sentences(file)[:count]]
        for file, count in zip(files, _SENTENCES, strict=True)
    )
    adapter = runpy.run_path(str(_ADAPTER))["ZooLanguageModel"]
    vocabulary = load_unigram_set_from_arpa(arpa)  # which KenLM's decoder prefers too

    def with_run(model: zoo.TrainedModel, alpha: float, beta: float) -> Any:
        scorer = adapter(model, alpha, beta, vocabulary)
        return BeamSearchDecoderCTC(Alphabet.build_alphabet(labels), scorer)

    decoders = {"KenLM": functools.partial(build_ctcdecoder, labels, arpa)}
    decoders |= {run: functools.partial(with_run, zoo.load(run)) for run in runs}
    words = sum(len(line.split()) for line, _ in test)
    print(f"| model | alpha, beta | errors in {words} words | rate |\n|---|---|---|---|")
    errors = _errors(build_ctcdecoder(labels), test)
    print(f"| none | | {errors} | {errors / words:.1%} |", flush=True)
    for name, decoder in decoders.items():
        _, alpha, beta = min((_errors(decoder(alpha=a, beta=b), valid), a, b) for a, b in _WEIGHTS)
        errors = _errors(decoder(alpha=alpha, beta=beta), test)
        print(f"| {name} | {alpha}, {beta} | {errors} | {errors / words:.1%} |", flush=True)


def _sentences(file: str) -> list[str]:
    lines = Path(file).read_text("utf-8").splitlines()
    return [line for line in lines if len(line.split()) in _WORDS]


def _listener() -> tuple[list[str], Callable[[str], np.ndarray]]:
    """The recognizer's labels, and what it makes of a sentence once that is spoken."""
    import piper
    import torch
    from huggingface_hub import hf_hub_download
    from scipy.signal import resample_poly
    from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

    voice = piper.PiperVoice.load(*(hf_hub_download(_VOICES, _VOICE + e) for e in ("", ".json")))
    steady = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)  # so that it can be repeated
    processor = Wav2Vec2Processor.from_pretrained(_RECOGNIZER)
    network, draw = Wav2Vec2ForCTC.from_pretrained(_RECOGNIZER), np.random.default_rng(0)

    def hear(sentence: str) -> np.ndarray:
        parts = [part.audio_float_array for part in voice.synthesize(f"{sentence}.", steady)]
        sound = resample_poly(np.concatenate(parts), _RATE, voice.config.sample_rate)
        sound += draw.normal(0, sound.std() / 10 ** (_DECIBELS_ABOVE_NOISE / 20), len(sound))
        with torch.inference_mode():
            logits = network(**processor(sound, sampling_rate=_RATE, return_tensors="pt")).logits
        return logits[0].log_softmax(-1).numpy()

    ids = processor.tokenizer.get_vocab()
    return [label.lower() for label in sorted(ids, key=ids.get)], hear


def _errors(decoder: Any, heard: Heard) -> int:
    found = ((line, decoder.decode(frames, beam_width=_BEAM)) for line, frames in heard)
    return sum(edit_distance(right.split(), ours.split()) for right, ours in found)


def edit_distance(right: list[str], found: list[str]) -> int:
    """The fewest words to change, add or drop."""
    row = list(range(len(found) + 1))
    for count, word in enumerate(right, 1):
        above, row = row, [count]
        for at, other in enumerate(found):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


if __name__ == "__main__":
    main()
