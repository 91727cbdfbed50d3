"""The path of each page, relative to the site's root."""

INDEX = "index.html"
METHOD = "method.html"
EXECUTION = "execution.html"
MATERIALS = "materials.html"
FOLDERS = ("arms", "categories", "runs", "scenarios")


def arm(name: str) -> str:
    return f"arms/{name}.html"


def category(letter: str | None) -> str:
    return f"categories/{letter or 'none'}.html"


def run(name: str) -> str:
    return f"runs/{name}.html"


def scenario(name: str) -> str:
    return f"scenarios/{name}.html"
