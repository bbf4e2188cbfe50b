"""The files of a web export."""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import regex

from data_prep import word_list
from data_prep.errors import UserError
from data_prep.segments import MAX_SEGMENT_BYTES
from data_prep.tokenizers import Tokenizer
from data_prep.tokenizers.characters import CharacterTokenizer
from data_prep.tokenizers.pieces import FOREIGN, PieceTokenizer
from data_prep.tokenizers.words import WORD_OR_MARK, WordTokenizer
from data_prep.word_list import WORD_LIST
from zoo.contract import Predictor
from zoo.evaluation.lines import score_lines
from zoo.exports.card_example import GENERATED_TOKENS, PROMPT, SENTENCE, CardExample
from zoo.exports.onnx_file import write_graph
from zoo.inference.keyboard import matching
from zoo.inference.keyboard.keyboard import Keyboard
from zoo.inference.keyboard.lexicon import Lexicon
from zoo.inference.sampling import Sampling, continuations
from zoo.store.files import write_json
from zoo.store.model_source import ModelSource

RUNTIME_VERSION = "1.31.1"  # of onnxruntime-web
_CODE = f"""import {{ load }} from "./model.js";

const model = await load();
// The natural log of its probability: from the boundary token, with its end included.
console.log((await model.score("{SENTENCE}")).logProbability.toFixed(2));
const greedy = {{ tokens: {GENERATED_TOKENS}, temperature: 0 }};
console.log(JSON.stringify(await model.generate("{PROMPT}", greedy)));
console.log(JSON.stringify((await model.suggest("{PROMPT} t", 3)).map((one) => one.word)));
"""
_NOTES = (
    f"What must ship is `model.js`, `model.onnx`, `model.json` and `{WORD_LIST}`. To type with it, "
    "serve this folder, as by `npx serve` or `python3 -m http.server`, and open `index.html`. "
    "That page takes `onnxruntime-web` from jsDelivr; change its import map to serve your own copy."
)


def write(source: ModelSource, folder: Path) -> CardExample:
    card = source.card
    tokenizer = source.tokenizer
    if not card.is_neural:
        way_out = f"export its member {card.members[0].name}" if card.members else "train `lstm`"
        raise UserError(
            f"{source.name} ({card.family}) is no single network, which a web export needs: "
            f"{way_out}, or use `zoo run auto model.megabytes=2`"
        )
    if tokenizer.kind == FOREIGN:
        raise UserError("a web export cannot hold a tokenizer of your own: use --format onnx")
    if source.words is None:
        raise UserError(
            f"{source.name} is from before word lists, which suggestions on the web need: "
            f"`zoo run {source.record.recipe} --from {source.handle} --text PATH` gives it one"
        )
    predictor = source.predictor()
    write_graph(source, predictor, folder)
    first = np.asarray(predictor.initial_state(1))
    reading = card.reading
    facts = {
        "boundary": card.boundary_id,
        "state": {"type": first.dtype.name, "shape": first.shape[1:], "runs": _run_lengths(first)},
        "reading": {
            "documents": reading.documents,
            "exact": reading.exact,
            "separator": reading.separator,
            "marker": reading.marker if reading.splits_at_marker else None,
        },
        "words": _rules_of_words(),
        "tokenizer": _tokenizer_facts(tokenizer),
    }
    content = json.dumps(facts, ensure_ascii=False, separators=(",", ":"))
    (folder / "model.json").write_bytes(content.encode())
    for name in ("model.js", "index.html"):
        text = Path(__file__).with_name(name).read_bytes()
        (folder / name).write_bytes(text.replace(b"@VERSION", f"@{RUNTIME_VERSION}".encode()))
    needs = {"onnxruntime-web": RUNTIME_VERSION}
    write_json(folder / "package.json", {"type": "module", "private": True, "dependencies": needs})
    return _example(source, predictor)


def _example(source: ModelSource, predictor: Predictor) -> CardExample:
    model = source.text_model(predictor)
    (line,) = score_lines(model, [SENTENCE], by_token=False)
    (drawn,) = continuations(model, PROMPT, Sampling(tokens=GENERATED_TOKENS, temperature=0))
    offered = Keyboard(model, Lexicon(source.tokenizer, source.words)).suggest(f"{PROMPT} t", 3)
    values = (PROMPT + drawn, [one.word for one in offered])
    printed = [json.dumps(one, ensure_ascii=False, separators=(",", ":")) for one in values]
    how = (
        "Run `npm install` in the export's folder, save this there as `try.js`, and `node try.js`:"
    )
    printed = [f"{line.log_probability:.2f}", *printed]
    return CardExample(_CODE, printed, notes=_NOTES, language="js", how_to_run=how)


def _rules_of_words() -> dict[str, object]:
    """What model.js needs to tell where a word ends, and which words match what is typed.

    Unicode's sets are written out, since a browser has no name for those of word boundaries.
    """
    every = "".join(map(chr, range(sys.maxunicode + 1)))

    def ranges(characters: str) -> str:
        runs = (run.span() for run in regex.finditer(f"{characters}+", every, regex.VERSION1))
        return "".join(rf"\u{{{start:x}}}-\u{{{stop - 1:x}}}" for start, stop in runs)

    return {
        "letters": ranges(word_list.LETTERS),
        "marks": ranges(word_list.MARKS),
        "joiners": ranges(word_list.JOINERS),
        "hebrew": ranges(word_list.HEBREW),
        "unspaced": word_list.UNSPACED,
        "longest": word_list.LONGEST_WORD,
        "accents": matching.ACCENTS,
        "plainQuotes": matching.PLAIN_QUOTES,
        "specialLetters": matching.SPECIAL_LETTERS,
    }


def _run_lengths(state: np.ndarray) -> list[tuple[float, int]]:
    """The state in run-length encoding: each value, and how often it repeats."""
    return [(value, len([*same])) for value, same in itertools.groupby(state.ravel().tolist())]


def _tokenizer_facts(tokenizer: Tokenizer) -> dict[str, object]:
    """The tokenizer for model.json. A token is its text, or the one byte that it stands for."""
    facts: dict[str, object] = {"kind": tokenizer.kind, "end": tokenizer.end_id}
    facts |= {"newline": tokenizer.newline_id, "unknown": tokenizer.unknown_id}
    byte_ids: list[int] = []
    if isinstance(tokenizer, WordTokenizer):
        fold_case, split_punctuation = tokenizer.folding
        facts |= {"foldCase": fold_case, "pattern": WORD_OR_MARK if split_punctuation else None}
        return facts | {"tokens": tokenizer.words}
    if isinstance(tokenizer, PieceTokenizer):
        byte_ids, scores = tokenizer.byte_ids(), tokenizer.scores()
        facts["longestSegment"] = MAX_SEGMENT_BYTES
        if tokenizer.kind == "unigram":  # BPE merges in the order of its ids
            facts["scores"] = [
                float(f"{scores.get(i, 0):.9g}") for i in range(tokenizer.vocab_size)
            ]
    elif isinstance(tokenizer, CharacterTokenizer):
        byte_ids = [*range(256)]
    single_bytes = set(byte_ids)
    facts["tokens"] = [
        spelling[0] if i in single_bytes else spelling.decode()
        for i, spelling in enumerate(tokenizer.spellings)
    ]
    return facts
