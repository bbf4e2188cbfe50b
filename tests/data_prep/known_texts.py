"""Seeded sources of text, each of which knows which of its records say the same."""

import itertools
import random
import textwrap
from typing import NamedTuple

LETTERS = {
    "latin": "bcdfghklmnprstvwaeiouaeiou",
    "han": "天地人山水日月火木金土風雨花草河海石林田光雲星馬牛羊魚鳥東西南北春夏秋冬大小高長",
}


class Record(NamedTuple):
    text: str
    says: str  # equal for records that say the same


class Language:
    """Made-up words, each of which has a few that like to follow it."""

    def __init__(self, script):
        draw, self.is_han = random.Random(script), script == "han"
        lengths = (1, 3) if self.is_han else (2, 8)
        self.space, self.stop = ("", "。") if self.is_han else (" ", ".")
        self.words = [
            "".join(draw.choices(LETTERS[script], k=draw.randint(*lengths))) for _ in range(600)
        ]
        self.weights = list(itertools.accumulate(1 / rank for rank in range(2, 602)))
        self.followers = {word: draw.sample(self.words, 4) for word in self.words}
        self.slots = [[self.phrase(draw, 2) for _ in range(11)] for _ in range(6)]

    def phrase(self, draw, count):
        words = []
        for _ in range(count):
            if words and draw.random() < 0.5:
                words.append(draw.choice(self.followers[words[-1]]))
            else:
                words += draw.choices(self.words, cum_weights=self.weights)
        return self.space.join(words)

    def sentence(self, draw):
        return self.phrase(draw, draw.randint(6, 16)) + self.stop

    def paragraph(self, draw):
        return self.space.join(self.sentence(draw) for _ in range(draw.randint(2, 7)))

    def form_letter(self, draw):
        """A sentence whose every part is common."""
        return self.space.join(map(draw.choice, self.slots)) + self.stop

    def fixed(self, name, length):
        """The same text for the same name."""
        draw, text = random.Random(name), ""
        while len(text) < length:
            text += self.sentence(draw) + self.space
        return text.strip()

    def wrapped(self, text, width):
        return "\n".join(textwrap.wrap(text, width // 2 if self.is_han else width))


def own(text):
    return Record(text, text)


def shuffled(records, draw):
    return draw.sample(records, len(records))


def chats(prompt_length, prompts=1):
    def source(language, draw, count):
        heads = [language.fixed(f"prompt {number}", prompt_length) for number in range(prompts)]
        talks = (f"{language.sentence(draw)}\n{language.sentence(draw)}" for _ in range(count))
        return [Record(f"{draw.choice(heads)}\n{talk}".strip(), talk) for talk in talks]

    return source


def form_letters(language, draw, count):
    head = language.fixed("prompt", 80)
    return [
        own(f"{head}\n{language.form_letter(draw)}\n{language.form_letter(draw)}")
        for _ in range(count)
    ]


def stock_answers(language, draw, count):
    answers = [language.fixed(f"answer {number}", 90) for number in range(3)]
    return [own(f"{language.sentence(draw)}\n{draw.choice(answers)}") for _ in range(count)]


def queries(language, draw, count):
    """Return queries that are drawn from 100,000 by Zipf's law."""
    ranks = (int(100_000 ** draw.random()) for _ in range(4 * count))
    return [own(language.phrase(random.Random(rank), 3 + rank % 8)) for rank in ranks]


def dice(faces):
    def source(language, draw, count):
        lines = [language.sentence(random.Random(face)) for face in range(faces)]
        return [own(draw.choice(lines)) for _ in range(max(count, 20 * faces))]

    return source


def reposts(times, words, prefix="RT @{handle}: "):
    def source(language, draw, count):
        records = []
        while len(records) < count:
            post = language.phrase(draw, words) if words else language.form_letter(draw)
            for _ in range(draw.choice(times)):
                handle = "".join(draw.choices(LETTERS["latin"], k=8))
                head = prefix.format(
                    handle=handle, number=draw.randrange(10**12), minute=draw.randrange(10, 60)
                )
                records.append(Record(head + post, post))
        return shuffled(records, draw)

    return source


def asked_under_two_prompts(language, draw, count):
    heads = [language.fixed(f"prompt {number}", 400) for number in range(2)]
    questions = [language.sentence(draw) for _ in range(count // 2)]
    return shuffled([Record(f"{head}\n{one}", one) for head in heads for one in questions], draw)


def twice(language, draw, count):
    return shuffled([own(language.sentence(draw)) for _ in range(count // 2)] * 2, draw)


def some_twice(language, draw, count):
    records = [own(language.paragraph(draw)) for _ in range(count // 3)]
    return shuffled(records + records[: count // 12], draw)


def editions(language, draw, count):
    paragraphs = [language.paragraph(draw) for _ in range(count // 4)]
    return [Record(language.wrapped(one, width), one) for width in (72, 50) for one in paragraphs]


def source_files(language, draw, count):
    licence = textwrap.indent(language.wrapped(language.fixed("licence", 600), 70), "# ")
    function = 'def {}(self, {}):\n    """{}"""\n    if not isinstance({}, str):\n'
    function += "        raise TypeError\n    return self.{} + {}"

    def code():
        name, argument, field = draw.sample(language.words, 3)
        said = language.sentence(draw)
        return function.format(name, argument, said, argument, field, draw.randrange(100))

    return [own("\n\n".join([licence, "import os", code(), code()])) for _ in range(count // 3)]


def log(language, draw, count):
    events = [language.phrase(random.Random(number), 7) for number in range(12)]
    seconds, records = draw.randrange(3600), []
    for _ in range(count):
        seconds += draw.randrange(30)
        time = f"09:{seconds // 60 % 60:02}:{seconds % 60:02}"
        where = f"worker-{draw.randrange(8)} 10.0.{draw.randrange(4)}.{draw.randrange(200)}"
        event = f"{draw.choice(events)} id={draw.randrange(10**6)} in {draw.randrange(900)} ms"
        records.append(own(f"2020-05-03 {time} INFO [{where}] {event}"))
    return records


def prose(language, draw, count):
    return [own(language.wrapped(language.paragraph(draw), 72)) for _ in range(count // 3)]


# Each source, with what stands between its records in a plain file. None is JSON Lines.
SOURCES = {
    "chats": (chats(0), None),
    "chats under a line": (chats(60), None),
    "chats under a paragraph": (chats(400), None),
    "chats under a page": (chats(5000), None),
    "chats under five prompts": (chats(300, 5), None),
    "chats in a stream": (chats(300), "\n\n"),
    "form letters": (form_letters, None),
    "stock answers": (stock_answers, None),
    "queries": (queries, None),
    "queries in a stream": (queries, "\n"),
    "six lines": (dice(6), None),
    "six lines in a stream": (dice(6), "\n"),
    "a hundred lines": (dice(100), None),
    "reposts": (reposts([4], 12), None),
    "reposts in a stream": (reposts([4], 12), "\n"),
    "reposts with times": (reposts([3], 14, "[2020-05-03 09:{minute}] {handle}: "), "\n"),
    "reposts of form letters": (reposts([4], 0), None),
    "short reposts": (reposts([3], 4), None),
    "numbered reposts": (reposts([2, 3, 4, 5], 8, "{number} @{handle} "), None),
    "some reposts": (reposts([1, 1, 1, 2, 6], 10), None),
    "under two prompts": (asked_under_two_prompts, None),
    "twice": (twice, None),
    "twice in a stream": (twice, "\n"),
    "twice with blank lines": (twice, "\n\n"),
    "some twice": (some_twice, None),
    "some twice in a stream": (some_twice, "\n\n"),
    "editions": (editions, None),
    "editions in a stream": (editions, "\n\n"),
    "editions with no blank lines": (editions, "\n"),
    "source files": (source_files, None),
    "source files in a stream": (source_files, "\n\n"),
    "log": (log, None),
    "log in a stream": (log, "\n"),
    "prose": (prose, "\n\n"),
}
