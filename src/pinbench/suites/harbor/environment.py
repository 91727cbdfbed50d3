"""A Harbor task's environment: its image, and the files that its agent starts with."""

import glob
import io
import posixpath
import re
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pinbench.drafts.draft import File, lazy_files, write_file
from pinbench.running.session import project_mounts
from pinbench.sandbox.docker_engine import Engine, build_image, find_image, pin_image
from pinbench.sandbox.protocol import Mount, SandboxError
from pinbench.spec.fields import matcher
from pinbench.spec.folder import ALWAYS_SKIPPED, MAX_BYTES, Folder, printable, read_folder
from pinbench.spec.scenario import workdir_fault
from pinbench.store.records import digest
from pinbench.suites.harbor.dockerfile import (
    Copy,
    Recipe,
    RunInstruction,
    is_stock,
    only_docker,
    read_recipe,
    usable,
)
from pinbench.suites.harbor.task import COMPOSE, Task, UnfitError, inside, resolved, text_at
from pinbench.suites.harbor.workshop import Workshop, last_words

_DOCKERFILE = "environment/Dockerfile"
_ABOUT_HISTORY = re.compile(r"\b(git|commits|reflog|stash|rebase|history)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Image:
    """A Docker image that the engine has, with its working directory."""

    name: str
    workdir: str


def _pulled(name: str) -> Image:
    pin_image(name)
    with Engine().client(f"inspect {name}") as client:
        config = (find_image(client, name) or {}).get("Config") or {}
    if config.get("Entrypoint"):
        raise UnfitError("it needs a running service (its image's ENTRYPOINT)")
    return Image(name, config.get("WorkingDir") or "/")


def built(context: Path, content: str, seconds: float) -> Image:
    """Build a task's image. Its tag is a hash of `content`, so a second import builds nothing."""
    name = f"pinbench-harbor:{digest(content)[:32]}"
    if fault := build_image(name, lambda: context, seconds):
        raise UnfitError(f"Docker could not build it: {fault}")
    return _pulled(name)


def files_in(image: Image, folder: str) -> dict[str, File]:
    """Return the files of a folder in an image, by relative path, without starting a container."""
    from docker.errors import NotFound

    with Engine().client(f"read {image.name}") as client, tempfile.TemporaryFile() as archive:
        container = client.create_container(image.name, ["none"], network_disabled=True)
        try:
            chunks: Any = client.get_archive(container, f"{folder}/.")[0]
            for chunk in chunks:
                archive.write(chunk)
                if archive.tell() > MAX_BYTES:
                    raise UnfitError(f"{folder} holds more than {MAX_BYTES >> 30} GiB")
        except NotFound:
            return {}
        finally:
            client.remove_container(container, v=True, force=True)
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            found = {str(PurePosixPath(each.name)): _file(tar, each) for each in tar.getmembers()}
    holders = {str(each) for path in found for each in PurePosixPath(path).parents}
    return {path: file for path, file in found.items() if path != "." and path not in holders}


def _file(tar: tarfile.TarFile, member: tarfile.TarInfo) -> File:
    if member.isdir():
        return File(b"", "empty-folder")
    if member.issym():
        return File(member.linkname.encode(errors="surrogateescape"), "link")
    content = (tar.extractfile(member) or io.BytesIO()).read()
    return File(content, "executable" if member.mode & 0o100 else "file")


@dataclass(frozen=True)
class Environment:
    """Where a Harbor task runs. With no `image`, the toolchain replaces the recipe's base."""

    workdir: str
    env: Mapping[str, str]
    image: Image | None
    recipe: Recipe = field(default_factory=Recipe)
    passed_over: Sequence[str] = ()
    """What the task's environment asks for and a sandbox does not follow."""


def environment_of(task: Task, *, own_images: bool) -> Environment:
    """Work out a task's environment, with Docker only if it must or `own_images` is set."""
    settings, image = task.settings.environment, None
    text = text_at(task.folder, _DOCKERFILE) if (task.folder / _DOCKERFILE).exists() else None
    if text is None and not settings.docker_image:
        raise UnfitError(f"it has neither {_DOCKERFILE} nor a `docker_image`")
    recipe = Recipe(base=settings.docker_image or "")
    if text is not None and not own_images:
        recipe = read_recipe(text)
    if own_images or not is_stock(recipe.base):
        try:
            if settings.docker_image:
                image = _pulled(settings.docker_image)
            else:
                context = read_folder(inside(task.folder, "environment"))
                image = built(context.root, context.digest, settings.build_timeout_sec)
        except SandboxError as error:
            raise UnfitError(f"it needs its own image. {error}") from None
        recipe = Recipe()
    workdir = (settings.workdir or (image or recipe).workdir).rstrip("/")
    if not workdir:
        raise UnfitError("it works in /, which no snapshot holds. Set `workdir` in task.toml")
    if problem := workdir_fault(workdir):
        raise UnfitError(f"its working directory {workdir} {problem}")
    variables = recipe.env | resolved(settings.env)
    env = usable(variables)
    unset = [f"the variable {printable(name)}" for name in variables if name not in env]
    return Environment(workdir, env, image, recipe, [*recipe.passed_over, *unset])


def lay_seed(
    task: Task, environment: Environment, shop: Workshop, project: Path, installs: set[str]
) -> None:
    """Fill the empty folder `project` as Harbor fills the task's working directory."""
    context, workdir = inside(task.folder, "environment"), environment.workdir
    held = files_in(environment.image, workdir) if environment.image else {}
    _lay(held, project, shop)
    with shop.folder() as temporary:
        places = {workdir: project, "/tmp": temporary}
        for action in environment.recipe.actions:
            if isinstance(action, Copy):
                _copy(action, _context(context), places, shop)
            else:
                mounts = [*project_mounts(project, workdir), Mount(temporary, "/tmp", True)]
                _run(action, mounts, task, shop, installs)
    if not any((task.folder / path).exists() for path in (COMPOSE, _DOCKERFILE)):
        read_folder(context).copy_to(project)
    for step in task.settings.steps[:1]:
        read_folder(inside(task.folder, f"steps/{step.name}/workdir")).copy_to(project)
        if (task.folder / "steps" / step.name / "workdir/setup.sh").exists():
            setup = RunInstruction(0, ["bash", "setup.sh"], workdir, environment.env)
            _run(setup, project_mounts(project, workdir), task, shop, installs)
    # A solution that knows the answer would not show that the agent has lost its way to it.
    if any(_ABOUT_HISTORY.search(step.prompt) for step in task.steps) and (
        any(".git" in path.split("/") for path in held)
        or any(any(folder.rglob(".git")) for folder in (project, context))
    ):
        raise UnfitError("it needs its project's git history, which no seed holds")


def _run(
    run: RunInstruction, mounts: list[Mount], task: Task, shop: Workshop, installs: set[str]
) -> None:
    argv = ["bash", "-c", 'mkdir -p "$0" && cd "$0" && exec "$@"', run.cwd, *run.argv]
    seconds = task.settings.environment.build_timeout_sec
    env = usable(run.env)
    succeeded, log = shop.run(argv, mounts, cwd="/", env=env, seconds=seconds, installs=installs)
    if not succeeded:
        if not run.line:
            raise UnfitError(f"its setup.sh fails in a sandbox{last_words(log)}")
        raise only_docker(run.line, f"a RUN that fails in a sandbox{last_words(log)}")


def _context(folder: Path) -> Folder:
    """Return Docker's build context. Unlike git's patterns, .dockerignore's start at the top."""
    found, patterns = read_folder(folder), []
    if ".dockerignore" in found.entries:
        for line in map(str.strip, text_at(folder, ".dockerignore").splitlines()):
            if line and not line.startswith("#"):
                path = posixpath.normpath("/" + line.removeprefix("!").lstrip("/"))
                patterns.append(f"!{path}" if line.startswith("!") else path)
    ignores = matcher(patterns)
    return Folder(folder, {path: e for path, e in found.entries.items() if not ignores(path)})


def _copy(copy: Copy, context: Folder, places: Mapping[str, Path], shop: Workshop) -> None:
    def place_of(path: str) -> str:
        if found := [each for each in places if PurePosixPath(path).is_relative_to(each)]:
            return found[0]
        raise only_docker(copy.line, f"a COPY to {path}, outside the working directory,")

    def is_folder(path: str) -> bool:
        top = place_of(path)
        return (places[top] / posixpath.relpath(path, top)).is_dir()

    given, files = lazy_files(context), dict[str, dict[str, File]]()

    def add(name: str, file: File) -> None:
        target = posixpath.normpath(posixpath.join(copy.target, name))
        if copy.executable is not None and file.kind in ("file", "executable"):
            file = File(file.content, "executable" if copy.executable else "file")
        if (top := place_of(target)) != target:
            files.setdefault(top, {})[posixpath.relpath(target, top)] = file

    def name_of(path: str) -> str:
        into = copy.target.endswith("/") or is_folder(copy.target)
        return posixpath.basename(path) if into else "."

    for name, text in copy.documents.items():
        add(name_of(name), File(text.encode()))
    for pattern in copy.sources:
        pattern = posixpath.normpath("/" + pattern.lstrip("/")).lstrip("/") or "."
        sources = sorted(glob.glob(pattern, root_dir=context.root, include_hidden=True))
        if not sources and not glob.has_magic(pattern):
            raise UnfitError(f"{_DOCKERFILE}:{copy.line}: there is no {pattern} to copy")
        for source in sources:
            for path, entry in context.entries.items():
                if path == source and entry.kind != "empty-folder":
                    name = name_of(path)
                elif PurePosixPath(path).is_relative_to(source):
                    name = posixpath.relpath(path, source)
                else:
                    continue
                add(name, given[path])
    for top, own in files.items():
        _lay(own, places[top], shop)


def _lay(files: Mapping[str, File], target: Path, shop: Workshop) -> None:
    """Write files into `target` by a staging folder, so no link that a RUN left is followed."""
    with shop.folder() as stage:
        for path, file in files.items():
            place = PurePosixPath(path)
            above = (files[each] for each in map(str, place.parents) if each in files)
            through = any(each.kind != "empty-folder" for each in above)
            if place.is_absolute() or ".." in place.parts or through:
                raise UnfitError(f"the path {path} leads out of the working directory")
            if ALWAYS_SKIPPED.isdisjoint(place.parts):
                write_file(stage, path, file)
        read_folder(stage).copy_to(target)
