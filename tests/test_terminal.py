from zoo.terminal import progress_bar


def test_work_that_goes_past_its_plan_is_not_over_100_percent(capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "_LOG_SECONDS", 0)
    with progress_bar.Terminal() as shown:
        shown.advance("weighing", 101, 100)
    assert capsys.readouterr().err == "weighing  100%\n"
