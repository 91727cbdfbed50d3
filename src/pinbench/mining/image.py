"""Mining in a user's own Docker image: building it, and searching it for the project's code."""

import io
import posixpath
import re
import shlex
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pinbench.drafts.draft import write_file
from pinbench.drafts.repository import Commit, Repository
from pinbench.errors import RefusedError
from pinbench.mining.change import Change, Fix
from pinbench.sandbox.docker_engine import archive_of, build_image, pin_image
from pinbench.sandbox.protocol import HOME, WORKSPACE
from pinbench.spec.campaign import Image
from pinbench.spec.folder import ALWAYS_SKIPPED, printable
from pinbench.spec.problems import shown
from pinbench.spec.text import decoded
from pinbench.store.records import digest

CURE = f"Have the image keep only the project's manifests, or its copy in {WORKSPACE}"

_BUILD_SECONDS = 3600
_DOCKERFILE = ".pinbench.Dockerfile"
_COVERED = (f"{WORKSPACE}/", f"{HOME}/", "/tmp/", "/var/tmp/")
"""The folders that a sandbox mounts over, so that no command sees the image's."""
_LOOSE_OBJECT = re.compile(r".*/objects/([0-9a-f]{2})/([0-9a-f]{38,62})")
_PACK_INDEX = re.compile(r".*/objects/pack/[^/]+\.idx")
_LARGEST = 8 * 2**20
_SMALLEST_COPY = 200
"""Below this many bytes, two projects may well have the same file."""


def own_image(
    repository: Repository, image: str | None, dockerfile: Path | None, say: Callable[[str], None]
) -> str | None:
    """Return the image that --image or --dockerfile gives, once Docker has it."""
    if image and dockerfile:
        raise RefusedError("Give --image or --dockerfile, not both.")
    if dockerfile:
        return _built(repository, dockerfile, say)
    if image is not None:
        try:
            pin_image(TypeAdapter[str](Image).validate_python(image))
        except ValidationError:
            fix = "Write one like debian:13."
            raise RefusedError(f"--image: {shown(image)} is not an image. {fix}") from None
    return image


def _built(repository: Repository, dockerfile: Path, say: Callable[[str], None]) -> str:
    """Build a Dockerfile among HEAD's files. So no history or untracked secret can get in.

    The name depends on no commit: another image would have every run made again.
    """
    try:
        text = decoded(dockerfile.read_bytes())
    except OSError as error:
        raise RefusedError(f"--dockerfile: {dockerfile}: {error.strerror}. Name a file.") from None
    name = f"pinbench-project:{digest([repository.name, text])[:32]}"
    with tempfile.TemporaryDirectory() as folder:

        def context() -> Path:
            say(f"Building {dockerfile} as {name}")
            tree, root = repository.tree(repository.head), Path(folder)
            (root / _DOCKERFILE).write_text(text, encoding="utf-8")
            # Links come last, so that no file is written through one.
            for path in sorted(tree, key=lambda path: tree.entries[path][1] == "link"):
                is_plain = {"..", _DOCKERFILE, *ALWAYS_SKIPPED}.isdisjoint(path.split("/"))
                if is_plain and (root / path).resolve() == root.resolve() / path:
                    write_file(root, path, tree[path])
            return root

        if fault := build_image(name, context, _BUILD_SECONDS, _DOCKERFILE):
            raise RefusedError(printable(f"Docker could not build {dockerfile}: {fault}"))
    return name


class ImageFiles:
    """The files of an image that are named like the project's, read in one pass over it."""

    def __init__(self, image: str, repository: Repository, commits: Sequence[Commit]) -> None:
        """Raise RefusedError if the image holds one of the commits, and so every fix."""
        self._head = repository.tree(repository.head)
        self._by_name: defaultdict[str, list[tuple[str, bytes]]] = defaultdict(list)
        trees = (repository.tree(commit.id) for commit in commits[::10])
        names = {posixpath.basename(path) for tree in trees for path in tree}
        ids = {commit.id for commit in commits}
        for path, size, read in _files_of(image):
            loose = _LOOSE_OBJECT.fullmatch(path)
            index = read() if _PACK_INDEX.fullmatch(path) else b""
            if (loose and loose[1] + loose[2] in ids) or (
                index and any(bytes.fromhex(each) in index for each in ids)
            ):
                raise RefusedError(
                    f"The image {image} holds the repository's history, and so every task's fix, "
                    f"in {shlex.quote(printable(path.rpartition('/objects/')[0]))}. {CURE}."
                )
            if size < _LARGEST and (name := posixpath.basename(path)) in names:
                self._by_name[name].append((path, read()))

    def copies_of(self, change: Change, fix: Fix) -> Iterator[str]:
        """Yield the files that hold the fix, or are a changed file as it is after the commit."""
        for changed in [*change.sources, *change.tests]:
            later = {
                tree[changed].content for tree in (change.after, self._head) if changed in tree
            }
            later -= {change.before[changed].content} if changed in change.before else set()
            for path, content in self._by_name.get(posixpath.basename(changed), ()):
                is_same = content in later and (
                    len(content) >= _SMALLEST_COPY or ("/" in changed and path.endswith(changed))
                )
                if is_same or fix.is_in(decoded(content)):
                    yield path


def _files_of(image: str) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    """Yield the path, the size and a reader of each file that a command in the image can see."""
    with archive_of(image) as archive, tarfile.open(fileobj=archive, mode="r|") as tar:
        for member in tar:
            path = posixpath.normpath(f"/{member.name}")
            if member.isfile() and not path.startswith(_COVERED):
                yield path, member.size, (tar.extractfile(member) or io.BytesIO()).read
