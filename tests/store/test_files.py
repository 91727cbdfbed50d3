from pinbench.store.records import discard, remove_tree


def test_a_discarded_folder_is_gone_at_once_and_nothing_outside_it_is_touched(tmp_path):
    project, trash, outside = (tmp_path / name for name in ("project", "trash", "outside"))
    for folder in (project / "closed", trash, outside):
        folder.mkdir(parents=True)
    for path in [
        outside / "kept",
        project / "closed/file",
        *(project / f"{n}" for n in range(1000)),
    ]:
        path.touch()
    (project / "link").symlink_to(outside)
    (project / "closed").chmod(0)
    discard(project, trash)
    assert not project.exists()
    remove_tree(trash)
    assert sorted(tmp_path.rglob("*")) == [outside, outside / "kept"]
