"""Reading the results site in a browser."""

import re

_IN_VIEW = """() => {
    const walk = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const range = document.createRange();
    let text = "";
    while (walk.nextNode()) {
        range.selectNode(walk.currentNode);
        const box = range.getBoundingClientRect();
        if (box.height && box.top < innerHeight) text += walk.currentNode.data;
    }
    return text;
}"""
_JARGON = re.compile(
    r"\bM-[A-Z]\d|\bcategor|\brules v\d|\bHolm|\bvariance|\bprimary", re.IGNORECASE
)


def first_screen(tab):
    """The landing page's text that is in view at 1280 by 800, which must need no glossary."""
    tab.look(1280)
    text = " ".join(tab.open("index.html").evaluate(_IN_VIEW).split())
    assert _JARGON.findall(text) == []
    return text


def rows_of(page, label):
    """The texts of the cells of the table with this label, once its script has run."""
    page.wait_for_load_state()
    rows = page.get_by_role("group", name=label, exact=True).locator("tbody tr")
    rows.first.wait_for()
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.innerText.trim()))")
