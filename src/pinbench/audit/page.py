"""Writing an audit as one HTML page, which only its owner can read."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from pinbench import places
from pinbench.audit import text
from pinbench.audit.result import Audit
from pinbench.errors import RefusedError, count
from pinbench.harness.work_tree import work_trees
from pinbench.report.site.render import sentence
from pinbench.report.words import plain


def page_path(top: Path, wanted: Path | None) -> Path | None:
    """Return where a repository's page goes, or None if the cache lies inside the repository."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", top.name).strip("-")[:40] or "repository"
    mark = hashlib.sha256(os.fsencode(top)).hexdigest()[:8]
    path = wanted or places.cache() / "audits" / f"{name}-{mark}.html"
    is_inside = any(map(path.parent.resolve().is_relative_to, work_trees(top)))
    if wanted and is_inside:
        raise RefusedError(
            f"-o: {wanted} lies inside the repository, which pinbench never changes. "
            "Name a file outside it."
        )
    if wanted and (wanted.is_dir() or wanted.suffix.lower() not in (".html", ".htm")):
        raise RefusedError(f"-o: {wanted} is no HTML file. Name one like audit.html.")
    return None if is_inside else path


def write_page(audit: Audit, path: Path) -> None:
    loaders = [PackageLoader("pinbench.audit"), PackageLoader("pinbench.report.site")]
    pages = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(sentence=sentence, whole="{:,}".format)
    pages.tests.update(counted=text.has_counts)
    context = {"audit": audit, "name": Path(audit.repository).name, "text": text, "count": count}
    page = plain(pages.get_template("audit.html").render(context))
    path.parent.mkdir(parents=True, exist_ok=True)
    # A temporary file has mode 600 from the start.
    descriptor, partial = tempfile.mkstemp(dir=path.parent, suffix=".partial")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(page)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
