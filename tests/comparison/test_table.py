"""One table in every form, in each of which users' text stays text."""

import csv
import io
from xml.etree import ElementTree

from tests.helpers import AWKWARD
from zoo.comparison.table import Cell, Table, figure

SCORES = Table(
    ["run", "bpb", "note"],
    [["고래", figure(1.23456, ".2f", "*"), None], ["b", figure(10.0, ".2f"), Cell([1, 2], "1, 2")]],
)
NASTY = Table(["text"], [[text] for text in AWKWARD])


def test_text_lines_figures_up_on_the_right_and_counts_wide_letters_twice():
    assert SCORES.text() == "run     bpb  note\n고래  1.23*\nb     10.00  1, 2\n"


def test_programs_get_the_values_and_not_how_they_are_shown():
    assert SCORES.csv() == 'run,bpb,note\n고래,1.23456,\nb,10.0,"1, 2"\n'
    assert SCORES.frame().values.tolist() == [["고래", 1.23456, None], ["b", 10.0, [1, 2]]]


def test_an_empty_column_is_left_out_and_a_table_turns_on_its_side():
    table = Table.of_records([{"run": "a", "rank": None, "size": 0}, {"run": "b", "rank": ""}])
    assert table.sideways().markdown() == "| run | a | b |\n| --- | --- | --- |\n| size | 0 |  |\n"


def test_latex_runs_no_command():
    table = Table(["a_b", "n"], [["[x] \\input{y} 5% & $z$ ~", 3]])
    assert table.latex().splitlines() == [
        r"\begin{tabular}{lr}",
        r"a\_b & n \\",
        r"\hline",
        r"{[}x] \textbackslash{}input\{y\} 5\% \& \$z\$ \textasciitilde{} & 3 \\",
        r"\end{tabular}",
    ]


def test_no_form_passes_on_markup_a_formula_or_a_control_character():
    shown = [text.replace("\x1b", "\\x1b") for text in AWKWARD]
    assert [cell.text for cell in ElementTree.fromstring(NASTY.html()).iter("bdi")][1:] == shown
    cells = [cell for (cell,) in csv.reader(io.StringIO(NASTY.csv()))][1:]
    assert cells == [text.replace("=1+1", "'=1+1") for text in shown]
    assert NASTY.text().splitlines()[1:] == shown
    assert r"| \</script\>\<b\> |" in NASTY.markdown()
