"""The settings of a model in an ARPA file."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.settings.model import BorrowedSettings

if TYPE_CHECKING:
    from data_prep.tokenizers import Tokenizer
    from zoo.contract import Predictor


class ARPA(BorrowedSettings):
    """An n-gram model of words in the file `source`, which may be compressed."""

    stored_name = "arpa"
    library = "numpy"
    file_endings = (".arpa", ".arpa.gz", ".arpa.bz2", ".arpa.xz")

    revision: str | None = None  # the file's digest, which a run stores

    def pinned(self) -> dict[str, object]:
        from zoo.families.arpa.source import digest_of

        path = Path(self.source).expanduser()
        return {"source": str(path.resolve()), "revision": self.revision or digest_of(path)}

    def own_tokenizer(self) -> "Tokenizer":
        from data_prep.tokenizers.words import WordTokenizer

        return WordTokenizer(self._contents()[0])

    def parameter_count(self) -> int:
        return sum(len(array) for name, array in self._contents()[1].items() if "keys" in name)

    def load_predictor(
        self, arrays: Mapping[str, Any], vocab_size: int, boundary_id: int
    ) -> "Predictor":
        from zoo.families.arpa.model import BackoffModel

        return BackoffModel(self._contents()[1])

    def _contents(self) -> tuple[list[str], dict[str, Any]]:
        from zoo.families.arpa.source import parsed

        return parsed(Path(self.source).expanduser(), self.revision)
