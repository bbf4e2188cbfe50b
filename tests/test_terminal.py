from zoo import terminal


def test_work_that_goes_past_its_plan_is_not_over_100_percent(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_LOG_SECONDS", 0)
    with terminal.Terminal() as shown:
        shown.advance("weighing", 101, 100)
    assert capsys.readouterr().err == "weighing  100%\n"
