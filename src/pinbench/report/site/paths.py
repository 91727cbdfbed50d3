"""The path of each page, relative to the site's root."""

from urllib.parse import urlencode

INDEX = "index.html"
EXECUTION = "execution.html"
VIOLATIONS = "violations.html"
COST = "cost.html"
MATERIALS = "materials.html"
METHOD = "method.html"
VERIFY = "verify.html"
TITLES = {
    INDEX: "Answer",
    EXECUTION: "Runs",
    VIOLATIONS: "Broken rules",
    COST: "Cost",
    MATERIALS: "Materials",
    METHOD: "Method",
    VERIFY: "Verify",
}
STYLE, SCRIPT, CSV, LOCK = "site.css", "site.js", "results.csv", "pins.lock.json"
FOLDERS = ("arms", "categories", "pairs", "runs", "scenarios")
FILES = r".+\.html|site\.css|site\.js|results\.csv|pins\.lock\.json"
"""A pattern of every file that pinbench writes into a site."""


def arm(name: str) -> str:
    return f"arms/{name}.html"


def category(letter: str | None) -> str:
    return f"categories/{letter or 'none'}.html"


def run(name: str) -> str:
    return f"runs/{name}.html"


def pair(name: str, against: str) -> str:
    # Two whole ids could be too long for a file's name.
    return f"pairs/{name}.{ending(against)}.html"


def ending(run: str) -> str:
    """Return the hash with which a run's id ends."""
    return run.rpartition(".")[2]


def scenario(name: str) -> str:
    return f"scenarios/{name}.html"


def filtered(page: str, **filters: str | None) -> str:
    """Return the address of a page's long table, with these values chosen in its columns."""
    return f"{page}?{urlencode({name: value for name, value in filters.items() if value})}#list"
