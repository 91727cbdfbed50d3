"""site/index.html: the report as one page that needs no network."""

from html import escape
from importlib.resources import files

from markdown_it import MarkdownIt


def page(title: str, markdown: str) -> str:
    """HTML inside the Markdown is shown as text."""
    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown)
    body = body.replace("<table>", '<div class="wide" tabindex="0"><table>')
    body = body.replace("</table>", "</table></div>")
    style = files("pinbench.reporting").joinpath("site.css").read_text()
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>\n{style}</style>\n<main>\n{body}</main>\n</html>\n"
    )
