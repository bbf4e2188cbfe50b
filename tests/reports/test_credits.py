"""The part of a report that colours each token by the part of a mixture that predicted it."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.helpers import STORED, source_of
from zoo.reports import credit_page, pages

COLOURS = """spans => spans.map(span => {
  const style = getComputedStyle(span);
  return [style.backgroundColor, style.color].map(rgb => rgb.match(/\\d+/g).map(Number));
})"""
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def xyz(rgb):
    """CIE's X, Y and Z, as shares of those of white."""
    c = np.array(rgb) / 255
    return TO_XYZ @ np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4) / TO_XYZ.sum(1)


def lab(rgb):
    x, y, z = np.where((t := xyz(rgb)) > 0.008856, np.cbrt(t), 7.787 * t + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_thirteen_parts_of_any_names_can_be_told_apart_and_read(page):
    source = source_of(STORED / "bigram")
    names = ["Kneser-Ney", '<img src=x>"', *(f"part {number}" for number in range(11))]

    def credits(ids):
        return dict(zip(names, np.eye(13)[np.arange(len(ids) - 1) % 13].T, strict=True))

    model = SimpleNamespace(tokenizer=source.tokenizer, predictor=SimpleNamespace(credits=credits))
    (section,) = credit_page.sections(model, source.held_out("valid"), 400)
    Path("report.html").write_text(pages.page("mine", section), "utf-8")
    page.goto(Path("report.html").absolute().as_uri())
    legend = page.locator("label span")
    assert sorted(legend.all_inner_texts()) == sorted(names) and not page.locator("img").count()
    assert "Counts of" in page.inner_text("tr:has-text('Kneser-Ney')")
    colours = legend.evaluate_all(COLOURS)
    for (one, _), (other, _) in itertools.combinations(colours, 2):
        assert np.linalg.norm(lab(one) - lab(other)) > 35, (one, other)
    for pair in colours:
        darker, lighter = sorted(xyz(colour)[1] + 0.05 for colour in pair)
        assert lighter / darker >= 4.5, pair  # the contrast that WCAG asks of text

    tokens = page.locator("pre span[title^='Kneser-Ney 100%']")
    own = colours[legend.all_inner_texts().index("Kneser-Ney")]
    assert tokens.count() > 5 and all(pair == own for pair in tokens.evaluate_all(COLOURS))
    page.get_by_label("Kneser-Ney").uncheck()
    assert own not in tokens.evaluate_all(COLOURS)
