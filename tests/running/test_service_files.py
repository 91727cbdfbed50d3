import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.running.services import changed_since, states_of


def database(folder, mode="wal"):
    db = sqlite3.connect(folder / "app.db", isolation_level=None)
    db.executescript(f"PRAGMA synchronous=OFF; PRAGMA journal_mode={mode}; CREATE TABLE t (x)")
    db.execute("INSERT INTO t VALUES (1)")
    return db


@pytest.mark.parametrize("mode", ["wal", "delete", "persist"])
def test_reading_a_database_is_no_change_and_writing_it_is(tmp_path, mode):
    database(tmp_path, mode).close()
    before = states_of(tmp_path)
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as db:
        assert db.execute("SELECT x FROM t").fetchall() == [(1,)]
        assert (tmp_path / "app.db-shm").exists() == (mode == "wal")
        assert changed_since(before, tmp_path) == set()
        db.execute("UPDATE t SET x = 0")
        assert changed_since(before, tmp_path) == {"app.db"}


def test_a_write_that_was_rolled_back_after_it_reached_the_log_is_no_change(tmp_path):
    with closing(database(tmp_path)) as db:
        before, size = states_of(tmp_path), (tmp_path / "app.db-wal").stat().st_size
        db.executescript("PRAGMA cache_size=1; BEGIN; INSERT INTO t VALUES (zeroblob(500000))")
        assert (tmp_path / "app.db-wal").stat().st_size > size
        db.execute("ROLLBACK")
        assert changed_since(before, tmp_path) == set()


STATEMENTS = (
    "INSERT INTO t VALUES (zeroblob(9000))",
    "DELETE FROM t",
    "VACUUM",
    "PRAGMA wal_checkpoint(RESTART)",
)


@settings(max_examples=30)
@given(st.lists(st.sampled_from(STATEMENTS), max_size=8))
def test_a_log_reads_as_sqlite_itself_would_apply_it(tmp_path_factory, statements):
    folder = tmp_path_factory.mktemp("wal")
    with closing(database(folder)) as db:
        db.executescript(";".join(statements))
        before = states_of(folder)
    assert os.listdir(folder) == ["app.db"]
    assert changed_since(before, folder) == set()


def test_every_kind_of_change_is_seen_and_nothing_is_followed(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("same", "edited", "deep/removed", "mode", "huge"):
        (tmp_path / name).write_text("one")
    before = states_of(tmp_path)
    os.utime(tmp_path / "same", (0, 0))
    (tmp_path / "edited").write_text("two")
    shutil.rmtree(tmp_path / "deep")
    (tmp_path / "mode").chmod(0o755)
    os.truncate(tmp_path / "huge", 2**40)
    (tmp_path / "link").symlink_to("/")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "same-wal").write_text("beside no database")
    changed = changed_since(before, tmp_path)
    (tmp_path / "huge").unlink()
    assert changed == {"edited", "deep/removed", "mode", "huge", "link", "pipe", "same-wal"}
