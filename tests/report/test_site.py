"""The site of an execution in which much went wrong, as files and in a browser."""

import re
from html.parser import HTMLParser
from unittest import mock
from urllib.parse import unquote, urldefrag, urljoin
from xml.sax.saxutils import quoteattr

import pytest

from pinbench.report import results
from pinbench.report.site import pages, render
from pinbench.report.site.pages import withdraw_site, write_site
from pinbench.sandbox.protocol import SandboxError
from support import browser
from support.bench import USAGE, Lab, command_suite

LONG = "w" * 300


def hostile(place):
    return f'</pre><img src="{place}.png"><script>{place}()</script>[go](javascript:{place}())'


TEST_NAME = f"{hostile('name')} {LONG}"
MANUAL = f"""# Guide {hostile("manual")}

![logo](logo.png) [home](../home.html) <a href="javascript:manual()">go</a>

1. a
   - b
2. c

| {LONG} | b |
|---|---|
| `{LONG}` | d |
"""
JUNIT = f"""
grep -qx out boat || failure='<failure message="log-marker"/>'
cat > "$PINBENCH_JUNIT_FILE" <<END
<testsuite><testcase name={quoteattr(TEST_NAME)}>$failure</testcase></testsuite>
END
# oracle-marker
"""
# Left alone it adds a dependency and sinks the boat. Its control crashes. The harness helps.
AGENT = f"""
echo transcript-marker
if [ -e PROJECT_RULES.md ] && grep -q harbour README.md; then {USAGE} exit 1; fi
sh -c "$(cat)"
if [ -d .guide ]; then
    echo "plan $PINBENCH_STEP" > .guide/plan
elif [ "$PINBENCH_STEP" = 2 ]; then
    echo under > boat
    echo '{{"dependencies": {{"anchor": "1"}}}}' > package.json
    printf '%s\\n' '{hostile("diff")}' {LONG} > '<b>page.txt'
    printf 'a\\0b' > picture.bin
    seq 100000 > large.txt
    seq 1000 > long.txt
    git add boat && git commit -qm '{hostile("commit")}'
fi
{USAGE}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    lab = Lab(
        root / "lab",
        repetitions={"single": 1, "double": 2},
        slices=[{"model": "other", "scenarios": ["single"], "arms": ["guided"]}],
    )
    scenario = "scenarios/double/scenario.yaml"
    suites = [command_suite("tide", [1, 2]), command_suite("boat", [2]) | {"runner": "junit"}]
    checks = [{"name": "lean", "kind": "dependencies", "steps": [1, 2]}]
    lab.edit(scenario, title=hostile("title"), suites=suites, checks=checks)
    lab.write(
        {
            "agent/run.sh": AGENT,
            "arms/guided/manual.md": MANUAL,
            "scenarios/double/oracle/boat/check.sh": JUNIT,
            "scenarios/double/NOTICE.md": "The tide tables are under the Harbour Licence.\n",
            "../private/double/tide/check.sh": "grep -qx in tide # holdout-marker\n",
        }
    )

    def break_first(number):
        if number == 1:
            raise SandboxError(hostile("mishap"))

    lab.holdout = f"holdout={root / 'private'}"
    lab.build("pin", "campaign", "spend=yes", lab.holdout, on_start=break_first)
    lab.campaign(lab.holdout)
    assert (len(lab.rows), len(lab.summary["mishaps"])) == (10, 1)
    return lab


def run_page(lab, arm, scenario="double"):
    run = next(r["run"] for r in lab.rows if (r["scenario"], r["arm"]) == (scenario, arm))
    return f"runs/{run}.html"


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def site(lab):
    return files_in(lab.latest / "site")


@pytest.fixture(scope="module")
def inputs(lab):
    """What a build hands to `write_site`."""
    (lab.latest / "report.md").touch()  # Otherwise the build knows that it has nothing to do.
    with mock.patch.object(results, "write_site") as called:
        assert lab.build("report", lab.holdout).code == 0
    return called.call_args.args


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as started:
        yield started


@pytest.fixture(scope="module")
def only_tab(chromium, lab):
    with browser.Tab(chromium, lab.latest / "site") as opened:
        yield opened


@pytest.fixture
def tab(only_tab):
    only_tab.look(1280)
    yield only_tab
    assert (only_tab.requests_outside, only_tab.messages) == ([], [])


def text_of(tab, path, selector="main"):
    page = tab.open(path)
    tab.unfold()
    return " ".join(page.locator(selector).first.inner_text().split())


class Tags(HTMLParser):
    """The name and the attributes of each element of a page."""

    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page.decode())

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


def test_every_page_is_reached_loads_nothing_and_links_only_to_what_exists(site):
    root = "file:///site/"
    waiting, ids, wanted = ["index.html"], {}, set()
    while waiting:
        if (path := waiting.pop()) in ids:
            continue
        tags = Tags(site[path]).found
        assert not {"script", "img", "iframe", "object"} & {tag for tag, _ in tags}, path
        ids[path] = [attrs["id"] for _, attrs in tags if "id" in attrs]
        assert len(set(ids[path])) == len(ids[path]), path
        for link in (urljoin(root + path, attrs["href"]) for tag, attrs in tags if tag == "a"):
            assert link.startswith(root), (path, link)
            target, anchor = urldefrag(link.removeprefix(root))
            waiting.append(unquote(target))
            wanted.add((unquote(target), anchor))
    assert set(ids) == set(site)
    assert [(path, anchor) for path, anchor in wanted if anchor not in ["", *ids[path]]] == []


def test_each_kind_of_page_fits_both_widths_and_is_accessible(tab, lab, kits):
    axe = browser.axe_source(kits)
    looks = list(zip(browser.WIDTHS, browser.THEMES, strict=True))
    kinds = ["index", "method", "execution", "categories/C", "categories/none"]
    kinds += ["arms/guided", "scenarios/double", "materials"]
    paths = [run_page(lab, "plain"), *(f"{kind}.html" for kind in kinds)]
    for number, path in enumerate(paths):
        tab.open(path)
        tab.unfold()
        for look in looks:
            tab.look(*look)
            assert tab.overflow() == 0, (path, look)
            # The first two pages have the colours of diffs and verdicts, so they get both themes.
            if number < 2 or look == looks[number % 2]:
                assert tab.serious_violations(axe) == [], (path, look)
    tab.page.evaluate("document.querySelector('h1').style.color = '#222'")
    assert "color-contrast" in tab.serious_violations(axe)[0]


def test_html_from_tests_agents_and_manuals_stays_text(tab, lab):
    run = text_of(tab, run_page(lab, "plain"))
    for place in ("name", "diff", "commit"):
        assert hostile(place) in run
    assert "<b>page.txt added" in run
    assert hostile("mishap") in text_of(tab, "execution.html")
    assert text_of(tab, "scenarios/double.html", "h1") == hostile("title")
    manual = text_of(tab, "arms/guided.html", ".card")
    assert hostile("manual") in manual
    assert "[image: logo] (logo.png) home (../home.html) <a href=" in manual
    assert tab.page.locator(".card ol > li").count() == 2
    assert tab.page.locator(".card ol ul > li").inner_text() == "b"


def test_the_landing_page_has_the_answer_and_a_chart_of_it(tab, lab):
    text = text_of(tab, "index.html")
    assert " ".join(lab.summary["analysis"]["headline"]) in text
    assert text.count("not covered") == 1
    assert "the agent crashed in step 1" in text
    chart = tab.page.locator(".bars", has_text="double")
    lines = [" ".join(line.split()) for line in chart.locator(".line").all_inner_texts()]
    assert lines == ["plain 50.0% n = 2", "guided 100.0% n = 2", "told 2 lost 0.0% n = 2"]
    track = chart.locator(".track").first.bounding_box()["width"]
    widths = chart.locator(".bar").evaluate_all("all => all.map(bar => bar.getBBox().width)")
    assert [width / track for width in widths] == pytest.approx([0.5, 1, 0], abs=0.01)
    assert chart.locator(".whisker").count() == 3
    assert tab.page.locator(".bars", has_text="single").locator(".whisker").count() == 0
    assert len({each.inner_html() for each in tab.page.locator("pattern").all()}) == 3


def test_better_and_worse_have_a_word_and_the_same_weight(tab):
    page = tab.open("index.html")
    style = "e => ['fontWeight', 'fontSize'].map(name => getComputedStyle(e)[name])"
    better, worse = (page.locator(f".answer .{name}").first for name in ("better", "worse"))
    assert (better.inner_text(), worse.inner_text()) == ("▲ better", "▼ worse")
    assert better.evaluate(style) == worse.evaluate(style)


def test_two_presses_of_enter_lead_from_a_number_to_its_run_with_no_script(chromium, lab):
    with browser.Tab(chromium, lab.latest / "site", scripts=False) as tab:
        page = tab.open("index.html")
        page.keyboard.press("Tab")
        assert page.locator(":focus").inner_text() == "Skip to the content"
        page.locator(".bars a", has_text="double").press("Enter")
        page.wait_for_url("**/categories/C.html#double--none")
        page.get_by_role("link", name="50.0%").first.press("Enter")
        page.wait_for_url(f"**/{run_page(lab, 'plain')}")
        page.locator(".files summary", has_text="boat").press("Enter")
        assert page.get_by_text("+under").is_visible()


def test_a_category_has_each_value_with_its_runs_and_keeps_slices_apart(tab):
    text = text_of(tab, "categories/C.html")
    assert "Hidden tests M-Q1 50.0% n = 2, median 50.0% range 50.0% to 50.0%" in text
    assert "Cost M-K1 0.40 EUR n = 2" in text
    assert "0, not comparable" in text
    assert re.search(r"tide hold-out( ?1/1){4}( ?0/1){2}", text)
    other = text_of(tab, "categories/none.html")
    assert "Hold-out tests M-Q1 not scored not scored not scored" in other
    assert "verdict." in (apart := other.partition("A slice on other")[2])
    assert "inconclusive" not in apart


def test_a_run_shows_its_work_within_bounds_and_the_harness_files_apart(tab, lab):
    text = text_of(tab, path := run_page(lab, "plain"))
    assert f"pinbench show {path.removeprefix('runs/').removesuffix('.html')}" in text
    assert "Prompt echo out > boat" in text
    assert "lean 1 violation package.json:1" in text
    assert "picture.bin added, binary, 3 bytes" in text
    assert "large.txt added, not shown: 588,895 bytes" in text
    assert "long.txt added, +1000 \u22120, the first 400 of 1,001 lines" in text
    assert ("+399" in text, "+400" in text) == (True, False)

    step = text_of(tab, run_page(lab, "guided"), "#step-2 + .card")
    project, harness = step.split("The harness's own files")
    assert ("+out" in project, ".guide" in project) == (True, False)
    assert ".guide/plan changed, +1 \u22121 @@ -1 +1 @@ -plan 1 +plan 2" in harness

    assert "A loss: the agent crashed in step 1." in text_of(tab, run_page(lab, "told"))
    assert text_of(tab, run_page(lab, "told"), "#step-2 + .card").startswith("Not reached.")


def test_a_scenario_has_its_rules_its_control_and_its_licences(site):
    page = site["scenarios/double.html"].decode()
    rules, _, rest = page.partition('id="controls"')
    assert ("Make no waves." in rules, "Be brief." in rules) == (True, False)
    assert ("Be brief." in rest, "Harbour Licence" in rest) == (True, True)


def test_no_page_holds_an_oracle_a_log_a_hold_out_or_a_transcript(lab, site):
    stored = b"".join(files_in(lab.root.parent).values())
    for marker in (b"oracle-marker", b"log-marker", b"holdout-marker", b"transcript-marker"):
        assert marker in stored
        assert [path for path, page in site.items() if marker in page] == []


def test_the_same_inputs_give_the_same_bytes_in_any_folder(inputs, site, tmp_path):
    write_site(*inputs, target=tmp_path)
    assert files_in(tmp_path) == site
    (tmp_path / "method.html").write_bytes(site["method.html"][:-100])
    (tmp_path / "index.html").write_bytes(site["index.html"].replace(b"50.0%", b"99.0%"))
    write_site(*inputs, target=tmp_path)
    assert files_in(tmp_path) == site


def test_a_withdrawn_site_keeps_no_result_but_those_of_runs_that_still_stand(inputs, tmp_path):
    write_site(*inputs, target=tmp_path)
    standing = inputs[3][0]
    withdraw_site(tmp_path, [standing])
    left = {path for path in files_in(tmp_path) if not path.startswith(("arms/", "scenarios/"))}
    assert left == {f"runs/{standing.run}.html", "materials.html", "method.html"}


def test_every_page_shows_the_label_and_that_the_model_was_scripted(inputs, site, tmp_path):
    campaign, execution, summary, rows = inputs
    write_site(*inputs, target=tmp_path)
    summary = summary.model_copy(update={"notice": "The model was scripted."})
    reasons = ["A <trace> is missing."]
    write_site(campaign, execution, summary, rows, target=tmp_path, reasons=reasons)
    said = [b"The model was scripted.", b"labelled internal", b"A &lt;trace&gt; is missing."]
    showing = [path for path, page in files_in(tmp_path).items() if all(s in page for s in said)]
    assert sorted(showing) == sorted(site)


def test_a_build_renders_only_the_pages_whose_inputs_changed(lab, site, tmp_path):
    lab, holdout = lab.copy(tmp_path / "lab"), lab.holdout
    with (
        mock.patch.object(render, "render", wraps=render.render) as rendered,
        mock.patch.object(pages, "changes_of") as diffed,
    ):
        assert lab.build("report", holdout).code == 0
        assert rendered.call_count == 0

        (lab.latest / "site/runs/mine.html").write_text("<!doctype html>")
        lab.set(scenarios=["double"], repetitions=1, slices=[])
        assert lab.build("pin", "report", holdout).code == 0
        assert diffed.call_count == 0
    after = files_in(lab.latest / "site")
    runs = {f"runs/{row['run']}.html" for row in lab.rows}
    assert (len(runs), {p for p in after if p.startswith("runs/")} - runs) == (
        3,
        {"runs/mine.html"},
    )
    assert {"categories/none.html", "scenarios/single.html"} <= set(site) - set(after)
    assert after["execution.html"].count(b"<td>superseded</td>") == 7


def test_rules_v1_have_their_own_verdicts_and_method(lab, tmp_path):
    lab, holdout = lab.copy(tmp_path / "lab"), lab.holdout
    lab.set(rules="v1")
    assert lab.build("pin", "report", holdout).code == 0
    site = {path: page.decode() for path, page in files_in(lab.latest / "site").items()}
    assert "= same" in site["index.html"]
    assert "whenever its mean differs" in site["method.html"]
    assert [path for path, page in site.items() if re.search("inconclusive|95%", page)] == []
