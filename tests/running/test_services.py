import shutil

import pytest

from pinbench.review.files import File, attachments_of
from pinbench.running import service_starter
from pinbench.spec.workspace import load_campaign
from support.bench import USAGE, Lab, command_suite
from support.engine import require_engine

SCENARIO = "scenarios/double/scenario.yaml"

SERVER = """
import os, socket, sqlite3
db = sqlite3.connect("app.db", isolation_level=None)
db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS t (x)")
print("starting")
with socket.create_server(("127.0.0.1", 7000)) as server:
    while True:
        with server.accept()[0] as client, open("access.log", "a") as log:
            log.write("visit\\n")
            client.sendall(os.environ.get("PINBENCH_STEP", "pong").encode())
"""
ASK = "import socket; print(socket.create_connection(('127.0.0.1', 7000)).recv(9).decode())"
SQL = (
    """python -c 'import sqlite3; """
    """sqlite3.connect("/srv/db/app.db", isolation_level=None).execute("{}").fetchall()'"""
)
DB = {
    "name": "db",
    "path": "db",
    "run": ["python", "server.py"],
    "ready": ["python", "-c", ASK],
    "own_files": ["*.log"],
}

AGENT = f"""
cat > "prompt-$PINBENCH_STEP"
python -c "{ASK}" > answer
cp /srv/notes/today.txt "notes-$PINBENCH_STEP"
echo own-error >&2
if [ "$PINBENCH_STEP" = 1 ]; then
  cp /opt/attachments/chart.png .
  echo more >> /srv/notes/today.txt
  {SQL.format("INSERT INTO t VALUES (1)")}
else
  test -e /opt/attachments || echo none > attachments
  {SQL.format("SELECT * FROM t")}
fi
{USAGE}"""


def served(root, agent=AGENT, service=DB, **settings):
    lab = Lab.one_run(root, agent, **settings)
    files = {"db/server.py": SERVER, "notes/today.txt": "calm\n", "art/chart.png": b"\x89\0\r\n"}
    lab.write({f"scenarios/double/{name}": content for name, content in files.items()})
    steps = [{"prompt": "1.md", "attachments": ["art/chart.png"]}, {"prompt": "2.md"}]
    lab.edit(SCENARIO, steps=steps, services=[service, {"name": "notes", "path": "notes"}])
    return lab


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_an_agent_gets_its_attachments_and_new_services_in_each_step(tmp_path, sandbox):
    if sandbox == "docker":
        require_engine()
    lab = served(tmp_path / "lab", sandbox=sandbox)
    lab.campaign()
    assert lab.read("prompt-1") == b"echo in > tide\n\nAttached:\n- /opt/attachments/chart.png\n"
    assert lab.read("prompt-2") == b"echo out > boat\n"
    assert (lab.read("chart.png"), lab.read("attachments")) == (b"\x89\0\r\n", b"none\n")
    assert (lab.read("answer"), lab.read("notes-2")) == (b"pong\n", b"calm\n")
    changes = [step.work.service_changes for step in lab.run.steps]
    assert changes == [["/srv/db/app.db", "/srv/notes/today.txt"], []]
    assert (lab.run.attempts[0].folder / "stderr-1.txt").read_text() == "own-error\n"
    assert "/srv/db/app.db" in (lab.latest / f"site/runs/{lab.row['run']}.html").read_text()
    for_review = attachments_of(load_campaign(lab.root, "lab"), lab.run.record)
    assert for_review == [[File("art/chart.png", b"\x89\0\r\n")], []]
    lab.write({"scenarios/double/art/chart.png": "another"})
    assert attachments_of(load_campaign(lab.root, "lab"), lab.run.record) is None


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"run": ["no-such-server"]}, "could not start no-such-server"),
        ({"ready": ["sleep", "600"]}, "was not ready within 0.2 s"),
    ],
)
def test_the_starter_says_why_a_service_is_not_ready(tmp_path, change, said):
    service = {"name": "db", "folder": tmp_path, "run": ["true"], "ready": ["true"], "seconds": 0.2}
    assert said in service_starter.start(service | change)


def test_a_service_that_does_not_come_up_gives_no_result_and_costs_nothing(tmp_path):
    failing = {"run": ["sh", "-c", "echo no disk; exit 3"], "ready": ["false"]}
    lab = served(tmp_path / "lab", service=DB | failing)
    built = lab.campaign(expect=1)
    assert "with 3: no disk" in built.out + built.err
    assert {attempt.end.outcome for attempt in lab.run.attempts} == {"setup-failed"}
    assert (lab.run.steps, lab.run.spent.usd) == ([], 0)


def test_the_time_cap_starts_once_the_services_are_ready(tmp_path):
    slow = DB | {"run": ["true"], "ready": ["sleep", "1"]}
    caps = {"step_seconds": 0.5, "run_cost_usd": 1}
    lab = served(tmp_path / "lab", "sleep 600", slow, caps=caps)
    lab.edit(SCENARIO, steps=[{"prompt": "1.md"}], suites=[command_suite("tide", [1])])
    shutil.rmtree(lab.root / "scenarios/double/reference/2")
    lab.campaign()
    work = lab.run.steps[0].work
    assert work.outcome == "time-cap"
    # The sandbox's own limit, which includes the wait, is over 90 s.
    assert 0.5 <= work.seconds < 60


def test_a_missing_program_is_refused_and_a_found_one_is_recorded(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", f'echo "$TOOL" > tool\n{USAGE}', scenario="single")
    tool = {"variable": "TOOL", "candidates": ["/no/such", "git"], "install": "Ask for it."}
    for wanted, said in ({"at_least": "900"}, "900 or later"), ({"version": "1.5"}, "must be 1.5"):
        lab.edit("scenarios/single/scenario.yaml", programs=[tool | wanted])
        built = lab.campaign(expect=2)
        assert built.agents == 0
        for text in ("/no/such: not found", said, "Ask for it."):
            assert text in built.err
    lab.edit("scenarios/single/scenario.yaml", programs=[tool | {"at_least": "2.9"}])
    lab.write({"scenarios/single/oracle/sun/check.sh": '"$TOOL" --version && test -e sun\n'})
    lab.campaign()
    assert lab.read("tool") == b"/opt/toolchain/bin/git\n"
    assert lab.run.record.system["TOOL"].startswith("git version ")
    assert "TOOL is git version" in (lab.latest / lab.row["suites"]["sun"]["log"]).read_text()
