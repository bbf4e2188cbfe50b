"""Pictures, by where their parts lie once they are drawn."""

import io
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

from tests.helpers import find_run
from zoo.experiments.probe import suite
from zoo.experiments.probe.tasks import TASKS
from zoo.reports import plots, sweep_plot
from zoo.reports.plots import Panel


@pytest.fixture
def figures(monkeypatch):
    """Each one that is drawn is checked, and then listed."""
    found, real = [], plots.rendered

    def rendered(figure, format):
        picture = real(figure, format)
        assert_readable(figure)
        found.append(figure)
        return picture

    monkeypatch.setattr(plots, "rendered", rendered)
    return found


def assert_readable(figure):
    for axes in figure.axes:
        box, label = axes.get_window_extent(), axes.get_ylabel()
        assert box.height > 150 and box.width > 250, label
        for part in filter(
            None, [axes.get_legend(), axes.get_title() and axes.title, axes.yaxis.label]
        ):
            assert all(
                figure.bbox.padded(1).contains(*at) for at in part.get_window_extent().corners()
            ), label
        lines = [line for line in axes.lines if line.get_color() != "gray"]
        points = np.concatenate(
            [line.get_transform().transform(line.get_xydata()) for line in lines]
        )
        assert all(box.padded(1).contains(*at) for at in points), label
        if axes.get_autoscaley_on() and np.ptp(points[:, 1]) > 1e-6:
            assert np.ptp(points[:, 1]) > 0.5 * box.height, label


def test_a_vanishing_gradient_fills_its_axes(figures):
    plots.draw([Panel("steps", "norm", {"": (range(50), 0.7 ** np.arange(50))}, log_y=True)])
    assert figures[0].axes[0].get_ylim() == pytest.approx((1.07e-8, 2.4), 0.05)


@pytest.mark.parametrize("count", [2, 12])
def test_long_names_stay_inside_the_picture(figures, count):
    label = "deltanet model.negative_eigenvalues=false model.convolution=1 model.hidden_size="
    accuracy = dict.fromkeys(TASKS["parity"].lengths, 0.5)
    suite.plot(
        TASKS["parity"], [{"label": f"{label}{n}", "accuracy": accuracy} for n in range(count)]
    )
    plots.draw([Panel("x", "y", {f"{'n' * 98}{n}": ([1, 2], [n, 0]) for n in range(count)})])
    assert len(figures) == 2


def test_a_trial_that_blows_up_is_marked_and_leaves_the_axes_to_the_rest():
    with plots.canvas(1, []) as (figure, (axes,), _):
        sweep_plot._draw_curves(axes, [([1e6, 2e6], [2.6, 2.5]), ([1e6, 2e6], [900, 40])])
        figure.draw_without_rendering()
    box = axes.get_window_extent()
    sane, _, marks = (line.get_transform().transform(line.get_xydata()) for line in axes.lines)
    assert np.ptp(sane[:, 1]) > 0.7 * box.height
    assert marks == pytest.approx(np.array([[x, box.y1] for x in sane[:, 0]]))


@pytest.mark.parametrize(
    ("steps", "labels"), [([1, 3], {"1", "2", "3"}), ([1], {"1"}), ([0, 12_000], {"2k", "12k"})]
)
def test_steps_have_whole_ticks_in_one_unit(figures, steps, labels):
    plots.draw([Panel("step", "y", {"": (steps, steps)})])
    drawn = {label.get_text() for label in figures[0].axes[0].get_xticklabels()}
    assert labels <= drawn and not any("." in label for label in drawn)


def test_equal_marks_differ_in_shape(figures):
    plots.draw([Panel("x", "y", dict.fromkeys("abc", ([1, 2], [1, 2])), joined=False)])
    assert len({line.get_marker() for line in figures[0].axes[0].lines}) == 3


def test_equal_curves_both_show():
    def pixels_of_each(second):
        curves = {"": ([1, 2, 3], [1, 3, 2]), " ": ([1, 2, 3], second)}
        image = matplotlib.image.imread(io.BytesIO(plots.draw([Panel("x", "y", curves)])))[..., :3]
        colours = map(matplotlib.colors.to_rgb, ("C0", "C1"))
        return [(abs(image - colour).max(-1) < 0.05).sum() for colour in colours]

    assert min(pixels_of_each([1, 3, 2])) > 0.8 * min(pixels_of_each([2, 0, 3]))


@pytest.mark.parametrize(
    "name",
    [
        "kneser-ney",
        "mixture",
        *(pytest.param(n, marks=pytest.mark.long) for n in ("zoo:korean", "mamba2")),
    ],
)
def test_every_picture_of_a_report(stored, cli, figures, name):
    cli("inspect", name, "--text", "story.txt", "--output", "report.html")
    assert figures and "nats" not in {
        word for f in figures for word in f.axes[0].get_ylabel().split()
    }


@pytest.mark.long
def test_the_comparison_page_explains_itself_and_agrees_with_the_terminal(stored, cli, figures):
    few = ["tokenizer.kind=word", "tokenizer.vocab_size=9", "--offline", "--name", "lossy"]
    cli("run", "bigram", "--text", "story.txt", *few)
    runs = ["zoo:shakespeare", "kneser-ney", "zoo:korean", "gru", "lossy"]
    done = cli("compare", *runs, "--html", "page.html", "--plot", "curves.png")
    page = Path("page.html").read_text("utf-8")
    (row,) = (line for line in done.out.splitlines() if line.startswith("group"))
    sections = {part[0]: part.split("</table>")[0] for part in page.split("Ranking of group ")[1:]}
    assert all(f">{name}<" in sections[g] for name, g in zip(runs, row.split()[1:], strict=True))
    assert "zoo resume zoo:" not in page + done.err and len(figures) > 4
    words = page.split("<h2>Samples")[0]
    assert "`" not in words and ">null<" not in words and "A score with *" in words
    assert "model.smoothing" in words and "The times are from CPU" in words


@pytest.mark.long
def test_a_mixture_is_not_drawn_as_cheaper_than_its_member(cli, figures):
    cli("run", "bigram", "--text", "story.txt", "--name", "counts", "--offline")
    cli("run", "mixture", "model.members=counts", "--name", "both", "--offline")
    find_run("counts").update(seconds=600)
    cli("compare", "both", "counts", "--html", "page.html")
    costs = next(one.axes[0] for one in figures if one.axes[0].get_xlabel() == "minutes")
    drawn = sorted(x for line in costs.lines for x in line.get_xdata())
    assert drawn == pytest.approx([10, 10 + find_run("both").record.seconds / 60])
