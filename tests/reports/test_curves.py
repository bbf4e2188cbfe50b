"""Several seeds as one line with a band."""

import numpy as np
import pytest

from tests.helpers import find_run
from zoo.comparison.ranking import Ranking
from zoo.reports import plots
from zoo.reports.curves import curves, mean_and_band


def test_the_line_is_the_mean_and_the_band_the_extremes():
    seeds = [([1, 2, 3], [6, 4, 3]), ([1, 2, 3], [4, 5, 1]), ([1, 2, 3], [5, 3, 2]), ([], [])]
    assert mean_and_band(seeds) == (([1, 2, 3], [5, 4, 2]), ([4, 3, 1], [6, 5, 3]))


def test_seeds_that_end_at_different_steps_meet_at_their_mean_length():
    line, band = mean_and_band([([40, 80], [4, 2]), ([30, 60, 90, 120], [9, 6, 5, 3])])
    np.testing.assert_allclose(line, [[50, 75, 100], [5, 4, 2.5]])
    np.testing.assert_allclose(band, [[4, 3, 2], [6, 5, 3]])


def test_the_band_is_drawn():
    line = {"a": ([1, 2], [2, 1])}
    plain, banded = (
        plots.draw([plots.Panel("x", "y", line, bands=bands)], "svg").decode()
        for bands in ({}, {"a": ([1, 0], [3, 2])})
    )
    assert (plain.count("PolyCollection"), banded.count("PolyCollection")) == (0, 1)


def test_against_minutes_a_curve_ends_when_its_run_did(stored):
    run = find_run("lstm")
    panel, _ = curves(Ranking.of_runs([run.results()]), pytest.fail, "minutes")
    assert panel.curves["lstm"][0][-1] == pytest.approx(run.record.seconds / 60)
