from pinbench.spec.folder import read_folder
from support.agent_rig import Rig


def test_the_solution_is_laid_over_whatever_is_there_for_free(bubblewrap, tmp_path):
    solution = tmp_path / "solution"
    for name in ("src/a.ts", "was-folder", "was-file/b", "was-link/c", "run.sh", "é -x"):
        (solution / name).parent.mkdir(parents=True, exist_ok=True)
        (solution / name).write_bytes(b"new\r\n\0")
    (solution / "run.sh").chmod(0o755)
    (solution / "link").symlink_to("src")
    (solution / "empty").mkdir()
    rig = Rig("reference", tmp_path / "step", bubblewrap)
    for name in ("src/a.ts", "src/kept.ts", "was-folder/old", "was-file"):
        rig.write(name, "old")
    (rig.project / "src/a.ts").chmod(0o444)
    (rig.project / "was-link").symlink_to("src")
    wanted = read_folder(solution)

    start = rig.alone(solution=wanted)

    found = dict(read_folder(rig.project).entries)
    del found["src/kept.ts"]
    assert found == wanted.entries
    assert (rig.project / "src/kept.ts").read_text() == "old"
    assert (start.report.ending, start.report.models["m"].cost_usd) == ("done", 0)
    assert ("edit", "src/a.ts") in start.calls


def test_a_step_with_no_solution_changes_nothing(bubblewrap, tmp_path):
    rig = Rig("reference", tmp_path, bubblewrap)
    assert rig.alone().report.message == "There is nothing to write."
    assert not list(rig.project.iterdir())
