"""A pretrained model's files. Only data is ever read from them: no code, and no pickle."""

import contextlib
import functools
import json
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.errors import UserError, listed
from data_prep.tokenizers.pretrained import NEEDS_EXTRA, PretrainedTokenizer
from zoo import backend
from zoo.machine import system
from zoo.terminal.formatting import escape_controls, megabytes

_DESCRIPTION = ["config.json", "tokenizer.json", "tokenizer_config.json", "tokenizer.model"]
_DESCRIPTION += ["vocab.json", "merges.txt", "special_tokens_map.json"]
_INDEX = "model.safetensors.index.json"
_WEIGHTS = ["model*.safetensors", _INDEX]
_NO_CODE = {"trust_remote_code": False, "local_files_only": True}


def open_source(name: str, revision: str | None) -> "Source":
    if not all(map(backend.is_installed, ("torch", "transformers"))):
        raise UserError(NEEDS_EXTRA)
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _in_folder(folder.resolve(), revision)
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        raise UserError(f"there is no folder {name}: name a model's folder, or its name on the Hub")
    return _on_hub(name, revision)


class Source:
    """A pretrained model's files, in a folder or in the Hub's cache.

    Constructing it reads all but the weights, and refuses a model that could not be scored.
    """

    def __init__(self, name: str, revision: str, folder: Path) -> None:
        self.name, self.revision, self._folder = name, revision, folder
        self._is_announced = False
        if not (folder / "config.json").exists():
            raise UserError(f"{name} has no config.json: name a model that transformers saved")
        with _quietly(), _explained(f"transformers has no causal model for {name}"):
            import torch
            from transformers import AutoConfig, AutoModelForCausalLM

            config = AutoConfig.from_pretrained(folder, **_NO_CODE)
            with torch.device("meta"):  # which takes no memory
                outline = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        self._config = config.get_text_config()
        self.vocab_size = int(self._config.vocab_size)
        self.parameters = int(outline.num_parameters())
        limit = getattr(self._config, "max_position_embeddings", None) or 0
        self.longest_context: int | None = limit if limit > 0 else None
        if 4 * self.parameters > system.memory_limit():
            raise UserError(
                f"{name} needs {megabytes(4 * self.parameters)}, which is more than this machine's "
                "memory: choose a smaller model"
            )

    def tokenizer(self) -> PretrainedTokenizer:
        theirs = self._their_tokenizer
        with _quietly(), _explained(f"the tokenizer of {self.name} does not open"):
            # Where there is a file, it counts: transformers may rebuild it otherwise from a class.
            file = self._folder / "tokenizer.json"
            text = file.read_text("utf-8") if file.exists() else theirs.backend_tokenizer.to_str()
        end, size = theirs.eos_token_id, self.vocab_size
        if end is None:
            raise UserError(f"{self.name} has no end-of-text token to start from: choose another")
        if not 1 < len(theirs) <= size:
            raise UserError(f"the tokenizer of {self.name} is missing, or is another model's")
        return PretrainedTokenizer(json.loads(text), end, size)

    def start_ids(self) -> tuple[int, ...]:
        """The tokens that its tokenizer puts before a text.

        If there are none, it is the model's start token, unless that is also its end token.
        """
        theirs = self._their_tokenizer
        with _quietly(), _explained(f"the tokenizer of {self.name} does not open"):
            sample = theirs("a", return_special_tokens_mask=True)
        added = sample["special_tokens_mask"]
        if 0 in added and added[0]:
            return tuple(sample["input_ids"][: added.index(0)])
        if theirs.bos_token_id in (None, theirs.eos_token_id):
            return ()
        return (theirs.bos_token_id,)

    def download_notice(self) -> str | None:
        """A line that gives the download's size. It comes once, and only if one is needed."""
        if self._is_announced or self._has_weights():
            return None
        self._is_announced = True
        files = _download(self.name, self.revision, _WEIGHTS, dry_run=True)
        if not files:
            raise self._no_weights()
        size = sum(file.file_size for file in files if file.will_download)
        return f"{self.name} is a download of {megabytes(size)}, into Hugging Face's cache."

    def network(self, device: str) -> tuple[Any, float]:
        """Load the network. Also returns the most tokens that a call may bring to its cache."""
        import torch
        from transformers import AutoModelForCausalLM

        from zoo.families.pretrained.model import exact_use_of_cache

        if notice := self.download_notice():
            print(escape_controls(notice), file=sys.stderr)
        if not self._has_weights():
            _download(self.name, self.revision, _WEIGHTS)
        with _quietly(), _explained(f"the weights of {self.name} do not open"):
            network, report = AutoModelForCausalLM.from_pretrained(
                self._folder,
                dtype=torch.float32,
                use_safetensors=True,
                output_loading_info=True,
                **_NO_CODE,
            )
        if missing := sorted(report["missing_keys"]):  # which transformers fills at random
            raise UserError(f"{self.name} lacks {listed(missing, 2)}: choose a causal model")
        with _quietly(), _explained(f"{self.name} does not run"):
            network = network.to(device)
            ids = torch.tensor([[0, 1, 0], [0, 1, 1]], device=device)
            with torch.inference_mode():
                first, second = network(ids, use_cache=False).logits[:, :2]
        if not torch.allclose(first, second, atol=1e-3):
            raise UserError(f"{self.name} sees the tokens that it predicts: choose a causal model")
        with _quietly(), _explained(f"{self.name} cannot be scored exactly: choose another model"):
            return network, exact_use_of_cache(network, self.vocab_size, self.longest_context)

    @functools.cached_property
    def _their_tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with _quietly(), _explained(f"the tokenizer of {self.name} does not open"):
            return AutoTokenizer.from_pretrained(self._folder, **_NO_CODE)

    def _has_weights(self) -> bool:
        names = ["model.safetensors"]
        with contextlib.suppress(KeyError, OSError, ValueError):
            names = json.loads((self._folder / _INDEX).read_bytes())["weight_map"].values()
        is_whole = all((self._folder / name).exists() for name in names)
        if not is_whole and Path(self.name).is_absolute():
            raise self._no_weights()
        return is_whole

    def _no_weights(self) -> UserError:
        return UserError(f"{self.name} has no model.safetensors, the only weights that zoo reads")


def _in_folder(folder: Path, revision: str | None) -> Source:
    """The model in a folder. That has no commit, so the digest of its files is its revision."""
    files = sorted(file for pattern in _DESCRIPTION + _WEIGHTS for file in folder.glob(pattern))
    digest = _digest(tuple((file, file.stat().st_mtime_ns) for file in files))
    if revision not in (None, digest):
        raise UserError(
            f"the model in {folder} has changed since revision {revision}: put it back, or start "
            "a new run with no model.revision"
        )
    return _source(str(folder), digest, folder)


@functools.cache
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    return cache.key_of([cache.file_digest(file) for file, _ in files])


def _on_hub(name: str, revision: str | None) -> Source:
    folder = None
    if revision and re.fullmatch("[0-9a-f]{40}", revision):  # a commit cannot have changed
        with contextlib.suppress(UserError):
            folder = Path(_download(name, revision, _DESCRIPTION, local_files_only=True))
    folder = folder or Path(_download(name, revision, _DESCRIPTION))
    return _source(name, folder.name, folder)


_source = functools.cache(Source)


def _download(name: str, revision: str | None, patterns: list[str], **how: bool) -> Any:
    from huggingface_hub import errors, snapshot_download

    fetches_weights = patterns == _WEIGHTS and not how
    try:
        with _quietly(has_bar=fetches_weights and sys.stderr.isatty()):
            return snapshot_download(name, revision=revision, allow_patterns=patterns, **how)
    except errors.GatedRepoError:
        cause = "its makers restrict it: accept their terms on the Hub, and set HF_TOKEN"
    except errors.RevisionNotFoundError:
        cause = f"it has no revision {revision}: drop model.revision"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause = "no folder here and no model on the Hub has that name: check model.source"
    except Exception as error:  # those of the HTTP client share no base with the library's own
        if isinstance(error, OSError) and error.errno and error.filename:
            raise
        cause = "the Hugging Face Hub does not answer for it: go online, or name a folder"
    raise UserError(f"cannot get {name}, since {cause}")


@contextlib.contextmanager
def _explained(problem: str) -> Iterator[None]:
    """Turn any error into a `UserError` that states `problem`, with the cause in brackets."""
    try:
        yield
    except Exception as error:  # transformers raises every kind
        cause = " ".join(str(error).split()).partition(". ")[0][:200]
        raise UserError(f"{problem} ({cause})") from error


@contextlib.contextmanager
def _quietly(has_bar: bool = False) -> Iterator[None]:
    """Hold back warnings and logs, and unless `has_bar`, progress bars too."""
    from transformers.utils import logging as theirs

    had_bars = theirs.is_progress_bar_enabled()
    level = logging.root.manager.disable
    with warnings.catch_warnings(action="ignore"):
        logging.disable(logging.ERROR)
        if not has_bar:
            theirs.disable_progress_bar()
        try:
            yield
        finally:
            logging.disable(level)
            if had_bars:
                theirs.enable_progress_bar()
