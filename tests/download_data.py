"""Download the data of the tests that skip without it: `python -m tests.download_data FOLDER`."""

import pickle
import shutil
import sys
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from data_prep import corpora
from data_prep.progress import Progress

GITHUB = "https://raw.githubusercontent.com"
BOOK = (
    f"{GITHUB}/oreilly-japan/deep-learning-from-scratch-2/"
    "5473be8cd112c446c62c77535766280d445c17a7/ch06/Rnnlm.pkl"
)
CORPORA = ("ptb", "wikitext-2", "shakespeare")
FILES = {
    "own-text/pride_and_prejudice_bom_crlf.txt": "https://www.gutenberg.org/cache/epub/1342/"
    "pg1342.txt",
    "own-text/banking77_train.csv": f"{GITHUB}/PolyAI-LDN/task-specific-datasets/master/"
    "banking_data/train.csv",
    "arpa/test.arpa": f"{GITHUB}/kpu/kenlm/master/lm/test.arpa",
    "arpa/test_nounk.arpa": f"{GITHUB}/kpu/kenlm/master/lm/test_nounk.arpa",
}


class ArrayUnpickler(pickle.Unpickler):
    """A plain one would run whatever code the file names."""

    def find_class(self, module, name):
        makers = {"_reconstruct": np.zeros(0).__reduce__()[0], "ndarray": np.ndarray}
        return (makers | {"dtype": np.dtype})[name]


def book_weights(training_text):
    names = ["embedding", "kernel", "recurrent_kernel", "bias", "output_kernel", "output_bias"]
    with urlopen(BOOK) as response:
        arrays = dict(zip(names, ArrayUnpickler(response).load(), strict=True))
    for name in ("kernel", "recurrent_kernel", "bias"):
        f, g, i, o = np.split(arrays[name], 4, axis=-1)
        arrays[name] = np.concatenate([i, f, g, o], axis=-1)  # Keras's order
    # The book numbers the words in the order that they first appear.
    words = dict.fromkeys(training_text.replace("\n", " <eos> ").split())
    return arrays | {"vocabulary": np.array(list(words))}


def main(folder):
    for name in (*CORPORA, "own-text", "arpa"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in CORPORA:
        for path in corpora.fetch(name, Progress()).values():
            if not (folder / name / path.name).exists():
                shutil.copy(path, folder / name)
    np.savez(folder / "book-lstm.npz", **book_weights((folder / "ptb/ptb.train.txt").read_text()))
    for name, url in FILES.items():
        with urlopen(url) as response:
            (folder / name).write_bytes(response.read())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
