"""The settings of a model in an ARPA file."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.settings.model import YardstickSettings

if TYPE_CHECKING:
    from data_prep.tokenizers import Tokenizer
    from zoo.contract import Predictor

_USUAL_NAME = re.compile(r"\.(arpa|lm)(\.(gz|bz2|xz))?$", re.IGNORECASE)


class ARPA(YardstickSettings):
    """An n-gram model of words in the file `source`, which may be compressed."""

    stored_name = "arpa"
    library = "numpy"

    revision: str | None = None  # the file's digest, which a run stores

    @classmethod
    def is_its_file(cls, path: str) -> bool:
        """Whether the file holds n-grams, whatever its name.

        A name such as a.arpa counts too, so that the user is told what is wrong with the file.
        """
        from zoo.families.arpa.parsing import holds_ngrams

        path = os.path.expanduser(path)
        if _USUAL_NAME.search(path):
            return not os.path.isdir(path)
        return os.path.isfile(path) and holds_ngrams(Path(path))

    def pinned(self) -> dict[str, object]:
        from zoo.families.arpa.source import digest_of

        path = Path(self.source).expanduser()
        return {"source": str(path.resolve()), "revision": self.revision or digest_of(path)}

    def own_tokenizer(self) -> "Tokenizer":
        from zoo.families.arpa.source import tokenizer_of

        words, _ = self._contents()
        return tokenizer_of(Path(self.source).expanduser(), words)

    def parameter_count(self) -> int:
        _, trie = self._contents()
        return sum(len(array) for name, array in trie.items() if "keys" in name)

    def load_on(self, use_gpu: bool, boundary_id: int) -> "Predictor":
        from zoo.families.arpa.model import BackoffModel

        _, trie = self._contents()
        return BackoffModel(trie)

    def _contents(self) -> tuple[list[str], dict[str, Any]]:
        from zoo.families.arpa.source import parsed

        return parsed(Path(self.source).expanduser(), self.revision)
