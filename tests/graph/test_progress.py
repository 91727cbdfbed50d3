import io
import sys

from pinbench.report.screen import Screen, StageProgress
from pinbench.spec.folder import activity


def test_without_a_terminal_a_long_stage_says_a_line_every_ten_seconds(capsys):
    now = [0]
    progress = StageProgress(Screen(), "Rows", 7, lambda: now[-1])
    for _ in range(7):
        progress.counted(lambda: now.append(now[-1] + 4))()
    assert capsys.readouterr() == ("", "Rows: 3 of 7 done\nRows: 6 of 7 done\n")


def test_without_a_terminal_a_silence_is_broken_with_what_is_under_way(capsys):
    now = [0]
    screen = Screen(lambda: now[-1])

    def said_after(seconds):
        now.append(now[-1] + seconds)
        screen.tick()
        return capsys.readouterr().err

    assert said_after(60) == ""
    with activity("Reading a/seed", 50_000) as counter:
        counter.done = 1200
        assert said_after(0) == "Reading a/seed: 1,200 of 50,000 files\n"
        assert said_after(4) == ""
        screen.progress(0, 2, "0 of 2 runs done")
        assert said_after(1) == "0 of 2 runs done. Reading a/seed: 1,200 of 50,000 files\n"
    with activity("Reading b/seed", 3):
        assert said_after(29) == ""
        assert said_after(1) == "0 of 2 runs done\n"


def test_in_a_terminal_work_on_many_files_has_a_bar_while_it_lasts(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    screen = Screen()
    with activity("Taking a snapshot") as counter:
        counter.done = 7000
        screen.tick()
    screen.tick()
    assert "Taking a snapshot: 7,000 files" in terminal.getvalue()
    assert "\x1b[?25h" in terminal.getvalue(), "the bar has ended, and the cursor is back"
