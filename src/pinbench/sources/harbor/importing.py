"""`pinbench import harbor`: each task is imported or refused, and none costs another."""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from pydantic import Field

from pinbench import places
from pinbench.errors import RefusedError, count
from pinbench.sources.draft import Draft, scenario_name
from pinbench.sources.harbor.campaigns import (
    campaign_name,
    campaign_spec,
    keep_campaign,
    write_campaign,
)
from pinbench.sources.harbor.drafting import COLLECTION, Drafter
from pinbench.sources.harbor.environment import environment_of
from pinbench.sources.harbor.task import UnfitError, read_task
from pinbench.sources.harbor.workshop import UnmetError, Workshop
from pinbench.sources.shelf import Shelf
from pinbench.spec.folder import FolderError
from pinbench.spec.workspace import load_campaign
from pinbench.store.files import remove_tree
from pinbench.store.usage import Part

_DEEPEST = 4
_TASK_FILES = ("task.toml", "instruction.md")


class ImportedTask(Part):
    """A task that is now a scenario."""

    task: str
    scenario: str
    campaign: str
    image: str | None
    proven: bool
    """Whether it has a solution, which then got the full reward."""
    passed_over: list[str] = Field(default_factory=list)
    """The instructions, flags and variables of its environment that have no effect here."""


class Imported(Part):
    """What `import harbor --json` prints."""

    tasks: list[ImportedTask]
    refused: dict[str, str]
    """The cause, by task."""
    notes: list[str]

    def lines(self) -> Iterator[str]:
        yield f"Imported {len(self.tasks)} of {count(len(self.tasks) + len(self.refused), 'task')}."
        for each in self.tasks:
            unproven = "" if each.proven else ": no solution proves its tests"
            yield f"  {each.scenario}{unproven}"
            if each.passed_over:
                yield f"    Passed over: {', '.join(each.passed_over)}."
        if self.refused:
            yield "Refused:"
        yield from (f"  {task}: {cause}" for task, cause in self.refused.items())
        yield from self.notes


def import_tasks(
    folder: Path,
    workspace: Path,
    *,
    arms: Sequence[str] = (),
    images: bool = False,
    say: Callable[[str], object] = lambda _: None,
) -> Imported:
    """Write a scenario for each task that a snapshot can grade, and campaigns that run them."""
    folder, workspace = folder.resolve(), workspace.resolve()
    found = _tasks_in(folder)
    _check_request(folder, found, workspace, arms)
    tasks, refused = [], {}
    places.cache().mkdir(parents=True, exist_ok=True)
    # In the cache, which a Docker engine can mount.
    importer = _Importer(Path(tempfile.mkdtemp(prefix="import-", dir=places.cache())), images)
    try:
        for number, (task, path) in enumerate(found.items(), 1):
            say(f"[{number}/{len(found)}] {task}")
            try:
                draft, done = importer.draft(task, path)
            except (UnfitError, FolderError) as error:
                refused[task] = " ".join(str(error).split()).rstrip(".") + "."
            else:
                Shelf(workspace).write(draft)
                tasks.append(done)
    finally:
        remove_tree(importer.scratch)
    notes, skipped = [], {_name(task): cause for task, cause in refused.items()}
    for image in dict.fromkeys(each.image for each in tasks):
        names = [each.scenario for each in tasks if each.image == image]
        advice = keep_campaign(workspace, campaign_spec(image, names, arms, skipped), [*skipped])
        command = f"pinbench -C {shlex.quote(str(workspace))} pin campaign"
        notes.append(advice or f"To run them, for free: {command} pins={campaign_name(image)}")
    Shelf(workspace).sweep()
    return Imported(tasks=tasks, refused=refused, notes=notes)


class _Importer:
    def __init__(self, scratch: Path, own_images: bool) -> None:
        self.scratch, self._own_images = scratch, own_images
        self._shops: dict[str | None, Workshop] = {}

    def draft(self, name: str, folder: Path) -> tuple[Draft, ImportedTask]:
        task = read_task(folder)
        environment = environment_of(task, own_images=self._own_images)
        image = environment.image.name if environment.image else None
        shop = self._shop(image)
        with ExitStack() as folders:
            try:
                draft = Drafter(task, environment, shop, folders).draft(_name(name))
            except UnmetError as error:
                raise UnfitError(f"its tests ask for {min(error.requests)} only at times") from None
            except ValueError as error:
                raise UnfitError(f"it makes no valid scenario: {error}") from None
        # What a campaign would refuse must not stop the other tasks with it.
        with shop.folder() as stage:
            try:
                Shelf(stage).write(draft)
                write_campaign(stage, campaign_spec(image, [draft.name]))
                load_campaign(stage, campaign_name(image))
            except RefusedError as error:
                raise UnfitError(f"it makes no valid scenario: {error}") from None
        return draft, ImportedTask(
            task=name,
            scenario=draft.name,
            campaign=campaign_name(image),
            image=image,
            proven=task.steps[0].solution is not None,
            passed_over=list(environment.passed_over),
        )

    def _shop(self, image: str | None) -> Workshop:
        if image not in self._shops:
            try:
                self._shops[image] = Workshop(campaign_spec(image, ["any"]), self.scratch)
            except RefusedError as error:
                if image is None:
                    raise
                raise UnfitError(str(error)) from None
        return self._shops[image]


def _name(task: str) -> str:
    return scenario_name(f"{COLLECTION}/{task}")


def _tasks_in(folder: Path) -> dict[str, Path]:
    """By their paths from the folder. Harbor's own cache keeps each task some folders down."""
    found = {}
    for parent, names, files in os.walk(folder):
        path = Path(parent)
        if is_task := any(name in files for name in _TASK_FILES):
            found[folder.name if path == folder else path.relative_to(folder).as_posix()] = path
        is_last = is_task or len(path.relative_to(folder).parts) >= _DEEPEST
        names[:] = [] if is_last else sorted(name for name in names if not name.startswith("."))
    return found


def _check_request(
    folder: Path, found: dict[str, Path], workspace: Path, arms: Sequence[str]
) -> None:
    if not found:
        raise RefusedError(f"{folder} holds no Harbor task. Name a folder that has a task.toml.")
    if workspace.exists() and not workspace.is_dir():
        raise RefusedError(f"--out: {workspace} is a file. Name a folder.")
    if any(workspace.is_relative_to(path) for path in found.values()):
        raise RefusedError(f"{workspace} lies inside a task. Name another folder with --out.")
    for arm in arms:
        if not any(
            (top / "arms" / arm / "arm.yaml").is_file() for top in (workspace, places.bundle())
        ):
            raise RefusedError(
                f"--arms: there is no arms/{arm}/ in {workspace}, nor a bundled one."
            )
    first: dict[str, str] = {}
    for task in found:
        if (other := first.setdefault(_name(task).casefold(), task)) != task:
            raise RefusedError(f"The tasks {other} and {task} would have one name. Rename one.")
