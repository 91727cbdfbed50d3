from pinbench.graph.progress import Progress
from pinbench.graph.screen import Screen


def test_without_a_terminal_a_long_stage_says_a_line_every_ten_seconds(capsys):
    now = [0]
    progress = Progress(Screen(), "Rows", 7, lambda: now[-1])
    for _ in range(7):
        progress.counted(lambda: now.append(now[-1] + 4))()
    assert capsys.readouterr() == ("", "Rows: 3 of 7 done\nRows: 6 of 7 done\n")
