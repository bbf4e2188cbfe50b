"""Project Gutenberg's books are read without their head and licence, and nothing else is lost."""

import json
import random
import tracemalloc
from pathlib import Path

import pytest

from data_prep.files.gutenberg import without_boilerplate
from data_prep.reading import Reading, TextReader, merge_remarks
from tests.helpers import data_path, story

TERMS = "Whoever passes this Project Gutenberg-tm work on keeps these terms with it.\n\n" * 200
LICENCE = f"Updated editions will replace it.\n\n{TERMS}Subscribe to hear about new eBooks.\n"
HEAD = "The Project Gutenberg eBook of The Owl\n\nThis eBook is for the use of anyone.\n\n"
SMALL_PRINT = "*END*THE SMALL PRINT! FOR PUBLIC DOMAIN ETEXTS*Ver.04.29.93*END*"
FORMS = {
    "new": (
        HEAD + "*** START OF THE PROJECT GUTENBERG EBOOK THE OWL ***\n\n",
        "    *** END OF THE PROJECT GUTENBERG EBOOK THE OWL ***\n\n" + LICENCE,
    ),
    "with credits": (
        HEAD
        + "*** START OF THIS PROJECT GUTENBERG EBOOK THE OWL ***\n\n\nProduced by A\nand B\n\n",
        "End of Project Gutenberg's The Owl, by\nAda\n\n"
        "*** END OF THIS PROJECT GUTENBERG EBOOK THE OWL ***\n\n" + LICENCE,
    ),
    "long title": (
        HEAD + "***START OF THE PROJECT GUTENBERG EBOOK THE OWL, AND\nOTHER BIRDS***\n",
        "***END OF THE PROJECT GUTENBERG EBOOK THE OWL, AND\nOTHER BIRDS***\n" + LICENCE,
    ),
    "old": (
        f"**The Project Gutenberg Etext of The Owl**\n\n{TERMS}{SMALL_PRINT}\n\n",
        "End of the Project Gutenberg Etext of The Owl\n",
    ),
    "small print last": (
        HEAD + "*** START OF THE PROJECT GUTENBERG EBOOK, THE OWL ***\n",
        f"*** END OF THE PROJECT GUTENBERG EBOOK, THE OWL ***\n\n{TERMS}{SMALL_PRINT}\n",
    ),
    "other words": (
        "A head of its own\n*** START OF THE PROJECT GUTENBERG EBOOK 1 ***\n",
        "*** END OF THE PROJECT GUTENBERG EBOOK 1 ***\nA licence of its own.\n",
    ),
}


def book(body, form="new"):
    return body.join(FORMS[form])


def read(*contents, name="txt", **reading):
    files = [Path(f"{i}.{name}") for i in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content.encode())
    reader = TextReader(Reading(**reading).decided_for(files))
    text = b"".join(reader.read(files)).replace(b"\xff", b"|").decode()
    return text, merge_remarks(files, reader.remarks(files))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_book_is_its_body(form, saved):
    one, two = story(20), story(20, 1)
    first, second = saved(book(one, form)), saved(book(two, form))
    assert read(first)[0] == one
    assert read(first + second)[0] == one + two
    apart = f"{one.strip()}|{two.strip()}|"
    assert read(f"{first}<|endoftext|>\n{second}")[0] == apart
    text, (said,) = read(first, second)
    assert text == apart and said.startswith("0.txt, 1.txt: Project Gutenberg's")


def test_a_record_may_be_a_book():
    assert read(json.dumps({"text": book("An owl.\n")}), name="jsonl")[0] == "An owl.|"


@pytest.mark.parametrize("lines", [1, 3000])
def test_other_text_in_the_file_is_kept_wherever_chunks_end(lines):
    own, body = "My own notes on Project Gutenberg, and on owls.\n" * lines, story(3000)
    text, draw = own + book(body) + own + book(body, "old") + own, random.Random(lines)
    for count in (0, 5, 200):
        cuts = sorted(draw.sample(range(len(text)), count))
        chunks = [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        kept = "".join(without_boilerplate(chunks, "<m>", lambda: None))
        assert kept == body.join([own] * 3)


def test_text_that_speaks_of_the_markers_is_whole():
    text = f'{HEAD}START = "*** START OF THE PROJECT GUTENBERG EBOOK"\n{story(9)}'
    assert read(text) == (text, [])


@pytest.mark.parametrize("reading", [{"exact": True}, {"version": 2}])
def test_the_boilerplate_stays_when_exact_and_in_version_2(reading):
    assert read(book(story(9)), **reading) == (book(story(9)), [])


def test_memory_does_not_grow_with_the_text():
    chunks = (book("x" * 200_000 + "\n") if i % 2 else "y" * 200_000 + "\n" for i in range(50))
    tracemalloc.start()
    size = sum(map(len, without_boilerplate(chunks, "<m>", lambda: None)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 50 * 200_001 and peak < size / 4


def test_real_files_lose_their_boilerplate():
    content = Path(data_path("own-text/pride_and_prejudice_bom_crlf.txt")).read_bytes().decode()
    text, _ = read(content)
    assert text.startswith("PRIDE AND PREJUDICE\n") and text.endswith("means of uniting them.\n")
