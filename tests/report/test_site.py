"""The site of an execution in which much went wrong, as files and in a browser."""

import re
from html.parser import HTMLParser
from importlib.metadata import version
from unittest import mock
from urllib.parse import unquote, urljoin, urlsplit
from xml.sax.saxutils import quoteattr

import pytest

from pinbench.report import results
from pinbench.report.site import changes, paths, render
from pinbench.report.site.pages import Edition, withdraw_site, write_site
from pinbench.sandbox.protocol import SandboxError
from support import browser
from support.bench import USAGE, Lab, command_suite
from support.site import first_screen, rows_of
from support.suite_runs import pinbench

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
HELD_OUT = "echo holdout-marker; test ! -e picture.bin && grep -qx in tide\n"
# Left alone it adds a dependency and sinks the boat. Its control crashes. The harness helps.
AGENT = f"""
echo 'transcript-marker {hostile("message")}'
if [ -e PROJECT_RULES.md ] && grep -q harbour README.md; then
    echo 'crash-marker {hostile("crash")}' >&2
    {USAGE} exit 7
fi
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
    checks = [
        {"name": "lean", "kind": "dependencies", "steps": [1, 2]},
        {"name": "tidy", "kind": "pattern", "files": ["long.txt"], "forbid": "^(7|900)$"},
    ]
    lab.edit(scenario, title=hostile("title"), suites=suites, checks=checks)
    lab.write(
        {
            "agent/run.sh": AGENT,
            "arms/guided/manual.md": MANUAL,
            "scenarios/double/oracle/boat/check.sh": JUNIT,
            "scenarios/double/NOTICE.md": "The tide tables are under the Harbour Licence.\n",
            "../private/double/tide/check.sh": HELD_OUT,
        }
    )

    def break_first(number):
        if number == 1:
            raise SandboxError(hostile("mishap"))

    lab.holdout = f"holdout={root / 'private'}"
    lab.build("pin", "campaign", "spend=yes", lab.holdout, on_start=break_first)
    lab.built = lab.campaign(lab.holdout)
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
    with mock.patch.object(results, "write_site", wraps=write_site) as called:
        assert lab.build("report", lab.holdout).code == 0
    return called.call_args.args


@pytest.fixture
def tab(web_browser, lab):
    with browser.Tab(web_browser, lab.latest / "site") as opened:
        opened.look(1280)
        yield opened
        assert (opened.requests_outside, opened.messages) == ([], [])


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


def test_every_page_is_reached_loads_only_our_script_and_links_only_to_what_exists(lab, site):
    root = "file:///site/"
    waiting, ids, wanted = ["index.html"], {}, set()
    while waiting:
        if (path := waiting.pop()) in ids:
            continue
        tags = Tags(site[path]).found if path.endswith(".html") else []
        assert not {"img", "iframe", "object"} & {tag for tag, _ in tags}, path
        scripts = [urljoin(root + path, attrs["src"]) for tag, attrs in tags if tag == "script"]
        assert scripts == ([f"{root}site.js"] if tags else []), path
        ids[path] = [attrs["id"] for _, attrs in tags if "id" in attrs]
        assert len(set(ids[path])) == len(ids[path]), path
        for link in (urljoin(root + path, attrs["href"]) for tag, attrs in tags if tag == "a"):
            address = urlsplit(link)
            if not link.startswith(root):
                assert (path, address.netloc) == ("verify.html", "")
                assert (lab.latest / address.path.lstrip("/")).exists()
                continue
            waiting.append(unquote(address.path.removeprefix("/site/")))
            wanted.add((waiting[-1], address.fragment))
    assert {*ids, "site.css", "site.js"} == set(site)
    assert [(path, anchor) for path, anchor in wanted if anchor not in ["", *ids[path]]] == []


def test_each_kind_of_page_fits_both_widths_and_is_accessible(tab, lab, site, axe):
    looks = list(zip(browser.WIDTHS, browser.THEMES, strict=True))
    kinds = ["index", "method", "execution", "categories/C", "violations", "cost", "verify"]
    kinds += ["arms/guided", "scenarios/double", "materials"]
    pair = min(path for path in site if path.startswith("pairs/double.guided"))
    pages = [run_page(lab, "plain"), *(f"{kind}.html" for kind in kinds), pair]
    hidden = """[...document.querySelectorAll('.wide[role=group]')]
        .filter(frame => frame.scrollWidth > frame.clientWidth).map(frame => frame.ariaLabel)"""
    for number, path in enumerate(pages):
        tab.open(path)
        tab.unfold()
        for look in looks:
            tab.look(*look)
            assert (tab.overflow(), tab.page.evaluate(hidden)) == (0, []), (path, look)
            # The first two pages have the colours of diffs and verdicts, so they get both themes.
            if number < 2 or look == looks[number % 2]:
                assert tab.serious_violations(axe) == [], (path, look)
    tab.page.evaluate("document.querySelector('h1').style.color = '#222'")
    assert "color-contrast" in tab.serious_violations(axe)[0]


def test_on_a_phone_a_short_value_keeps_to_one_line(tab):
    tab.look(360)
    value = tab.open("verify.html").locator("td code", has_text="bubblewrap").first
    assert value.evaluate("code => code.getClientRects().length") == 1


def test_html_from_tests_agents_and_manuals_stays_text(tab, lab):
    run = text_of(tab, run_page(lab, "plain"))
    for place in ("name", "diff", "commit", "message"):
        assert hostile(place) in run
    assert "<b>page.txt added" in run
    assert hostile("mishap") in text_of(tab, "execution.html")
    assert text_of(tab, "scenarios/double.html", "h1") == hostile("title")
    manual = text_of(tab, "arms/guided.html", ".card")
    assert hostile("manual") in manual
    assert "[image: logo] (logo.png) home (../home.html) <a href=" in manual
    assert tab.page.locator(".card ol > li").count() == 2
    assert tab.page.locator(".card ol ul > li").inner_text() == "b"


def test_the_first_screen_gives_the_reports_advice_and_each_arms_cost_in_plain_words(tab, lab):
    first = lab.summary["analysis"]["advice"][0]
    seen = first_screen(tab)
    for text in (seen, lab.report, " ".join(lab.built.out.split())):
        assert first["title"] in text
        assert "A run costs 0.30 EUR, against 0.30 EUR for plain." in text
    assert "Agent: a custom command, version 1." in seen
    assert "Read with care" not in seen
    lines = tab.page.locator(".answer").first.locator(".effect-line:has(.plot)")
    assert lines.count() == lines.locator(".point").count() > 0
    text = text_of(tab, "index.html")
    assert " ".join(lab.summary["analysis"]["headline"]) in text
    assert "the agent crashed in step 1" in text
    assert rows_of(tab.page, "Task by task")[2][:5] == [
        "double",
        "guided",
        "none",
        "100.0%",
        "50.0%",
    ]


@pytest.mark.firefox
def test_two_clicks_lead_to_the_line_that_broke_a_rule_and_one_more_to_the_other_arm(tab, lab):
    page = tab.open("index.html")
    page.locator(".tasks tr", has_text="double").first.locator("[href^=violations]").click()
    assert {row[3:6] for row in map(tuple, rows_of(page, "Violations"))} == {
        ("double", "Development", "plain")
    }
    page.get_by_role("link", name="long.txt:900").first.click()
    # The diff stops at line 400, so this line comes from the snapshot.
    marked = page.locator(":target .broke")
    assert (marked.inner_text(), marked.get_attribute("data-line")) == ("900", "900")
    assert page.locator(".diff .added.broke[data-line='7'] + .mark").inner_text() == (
        "Breaks the rule tidy: adds 7"
    )

    page.get_by_role("link", name="Side by side with guided").click()
    lines = [row.locator("th, td").all_inner_texts() for row in page.locator(".differs").all()]
    assert ["Hidden tests", "2/2", "1/2"] in lines
    assert ["lean", "followed", "broken at package.json:1"] in lines
    assert [f"boat: {TEST_NAME}", "passed", "failed"] in lines
    sides = page.locator(".file", has_text="+under").locator(".both > div")
    assert [side.locator(".added").inner_text() for side in sides.all()] == ["+out", "+under"]
    assert len({side.bounding_box()["y"] for side in sides.all()}) == 1


@pytest.mark.firefox
def test_the_runs_sort_and_filter_and_a_mean_leads_to_its_runs(tab):
    page = tab.open("execution.html")
    assert sorted(row[4] for row in rows_of(page, "Runs")) == ["none"] * 9 + ["other"]
    for costs in (["0.40"] * 4 + ["0.20"] * 6, ["0.20"] * 6 + ["0.40"] * 4):
        page.get_by_role("button", name="Cost").click()
        assert [row[8].removesuffix(" EUR") for row in rows_of(page, "Runs")] == costs
    page.get_by_role("searchbox").fill("LOSS double")
    assert [row[3] for row in rows_of(page, "Runs")] == ["told"] * 2

    tab.open("index.html").locator(".tasks a", has_text="50.0%").first.click()
    assert [(row[1], row[3]) for row in rows_of(page, "Runs")] == [("double", "plain")] * 2
    assert page.locator("output").inner_text() == "2 of 10 rows, costing 0.80 EUR"


def test_a_long_table_keeps_one_page_of_rows_and_sorts_them_all(web_browser, site, tmp_path):
    start, rest = site["execution.html"].decode().split("<tbody>", 1)
    row, end = rest.partition("</tr>")[0] + "</tr>", rest.partition("</tbody>")[2]
    rows = "".join(row.replace("Run 1<", f"Run {n}<") for n in range(1, 1302))
    (tmp_path / "execution.html").write_text(f"{start}<tbody>{rows}</tbody>{end}")
    for name in ("site.css", "site.js"):
        (tmp_path / name).write_bytes(site[name])
    with browser.Tab(web_browser, tmp_path) as tab:
        page = tab.open("execution.html")
        page.locator("#list thead button").first.click()
        shown = page.locator("#list tbody th")
        assert (shown.count(), shown.first.inner_text()) == (200, "Run 1301")
        page.get_by_text("Show more (1,101 left)").click()
        assert shown.count() == 1200


def test_a_cost_leads_to_totals_by_arm_and_by_task(tab):
    page = tab.open("index.html")
    page.locator(".effect-line", has_text="Cost of one run").locator(".found a").first.click()
    assert rows_of(page, "Cost by arm")[0][:5] == ["plain", "none", "3", "1.00 EUR", "0.3333 EUR"]
    assert ["double", "0.20 EUR", "0.40 EUR", "-0.20 EUR", "0.50"] in rows_of(
        page, "Cost of told against plain on none"
    )


def test_with_no_script_the_keyboard_leads_to_a_run_and_every_row_is_there(web_browser, lab):
    with browser.Tab(web_browser, lab.latest / "site", scripts=False) as tab:
        page = tab.open("index.html")
        page.keyboard.press("Tab")
        assert page.locator(":focus").inner_text() == "Skip to the content"
        page.get_by_role("link", name="Runs", exact=True).press("Enter")
        page.wait_for_url("**/execution.html")
        assert page.locator("#list tbody tr:visible").count() == 10
        assert "this list is not filtered" in page.inner_text("main")
        page.locator(f"[href='{run_page(lab, 'plain')}']").press("Enter")
        page.wait_for_url(f"**/{run_page(lab, 'plain')}")
        assert page.get_by_text("+under").is_visible()


def test_a_run_shows_its_messages_its_failed_assertion_and_how_it_crashed(tab, lab):
    assert "Agent transcript-marker" in text_of(tab, run_page(lab, "plain"), ".transcript")
    assert "log-marker" in text_of(tab, run_page(lab, "plain"), "#final ~ .files")
    assert tab.page.title().startswith("double in plain on none, repetition 1")
    crash = text_of(tab, run_page(lab, "told"), "#loss")
    assert crash.startswith("A loss: the agent crashed in step 1. Its exit code was 7.")
    assert f"crash-marker {hostile('crash')}" in crash


def test_the_site_says_how_to_verify_it_and_has_the_lock_and_the_csv(tab, lab, site):
    text = text_of(tab, "verify.html")
    assert f"pinbench {version('pinbench')} wrote" in text
    assert "pinbench verify pins=lab" in text
    assert site["pins.lock.json"] == (lab.root / "pins/lab.lock.json").read_bytes()
    assert site["results.csv"].decode() == pinbench(lab.root, "export", "csv").out
    pin = lab.summary["pins"]["arms/guided/setup.sh"]
    assert ["setup.sh", pin[:12]] in rows_of(tab.open("arms/guided.html"), "The arm's version")


def test_open_starts_the_users_browser_or_else_prints_the_path(lab, tmp_path):
    page, seen = (lab.latest / "site/index.html").resolve(), tmp_path / "seen"
    no_display = dict.fromkeys(("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"), "")
    said = lab.command("open", env=no_display)
    assert (said.code, said.out) == (0, f"There is no browser here. The results are in {page}\n")
    said = lab.command("open", "lab", env={"BROWSER": f"sh -c 'echo $0 > {seen}' %s"})
    assert (said.out, seen.read_text()) == (f"Opened {page}\n", f"{page.as_uri()}\n")


def test_a_category_has_each_value_with_its_runs_and_keeps_slices_apart(tab):
    text = text_of(tab, "categories/C.html")
    assert "Hidden tests M-Q1 50.0% n = 2, median 50.0% range 50.0% to 50.0%" in text
    assert "Cost M-K1 0.40 EUR n = 2" in text
    assert "0, not comparable" in text
    assert re.search(r"tide hold-out( ?0/1){2}( ?1/1){2}( ?0/1){2}", text)
    other = text_of(tab, "categories/none.html")
    assert "Hold-out tests M-Q1 not scored not scored not scored" in other
    assert "verdict." in (apart := other.partition("A slice on other")[2])
    assert "inconclusive" not in apart


def test_a_run_shows_its_work_within_bounds_and_the_harness_files_apart(tab, lab):
    text = text_of(tab, path := run_page(lab, "plain"))
    assert f"pinbench checkout {path.removeprefix('runs/').removesuffix('.html')}" in text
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
    assert "a check that no dependency was added" in rules
    assert ("Be brief." in rest, "Harbour Licence" in rest) == (True, True)


def test_only_a_publication_that_asks_shows_transcripts_and_none_a_hold_out(lab, site, tmp_path):
    markers = {"oracle", "holdout", "log", "transcript", "crash"}

    def shown(files):
        return {name for name in markers for page in files if f"{name}-marker".encode() in page}

    assert shown(files_in(lab.root.parent).values()) == markers
    assert shown(site.values()) == {"log", "transcript", "crash"}

    lab, holdout, key = lab.copy(tmp_path / "lab"), lab.holdout, "made-up-key-5c1e77"
    log = next(row for row in lab.rows if row["arm"] == "plain" and row["passed"] < row["total"])
    log = lab.latest / log["suites"]["boat"]["log"]
    log.write_text(log.read_text().replace("log-marker", f"log-marker {key}"))
    for asked, expected in (("no", set()), ("yes", {"log", "transcript", "crash"})):
        built = lab.build("publish", holdout, f"transcripts={asked}", environ={"MY_KEY": key})
        pages = files_in(lab.latest / "published/site").values()
        assert (built.code, shown(pages)) == (0, expected), built.err
        assert not any(key.encode() in page for page in pages)
    assert any(b"log-marker [redacted]" in page for page in pages)
    verified = Lab(lab.latest / "published/evidence").build("verify")
    assert verified.code == 0, verified.err


def test_the_same_inputs_give_the_same_bytes_in_any_folder(inputs, site, tmp_path):
    write_site(*inputs, target=tmp_path)
    assert files_in(tmp_path) == site
    (tmp_path / "method.html").write_bytes(site["method.html"][:-100])
    (tmp_path / "index.html").write_bytes(site["index.html"].replace(b"50.0%", b"99.0%"))
    write_site(*inputs, target=tmp_path)
    assert files_in(tmp_path) == site


def test_a_withdrawn_site_keeps_no_result_but_those_of_runs_that_still_stand(inputs, tmp_path):
    write_site(*inputs, target=tmp_path)
    one, other = (row.run for row in inputs[3][:2])
    withdraw_site(tmp_path, inputs[3][:2])
    left = {path for path in files_in(tmp_path) if not path.startswith(("arms/", "scenarios/"))}
    assert left == {
        *(f"runs/{one}.html", f"runs/{other}.html", paths.pair(other, one)),
        *("materials.html", "method.html", "verify.html", "site.css", "site.js", "pins.lock.json"),
    }


def test_every_page_shows_the_label_and_that_the_model_was_scripted(inputs, site, tmp_path):
    campaign, execution, summary, rows, _ = inputs
    write_site(*inputs, target=tmp_path)
    summary = summary.model_copy(update={"notice": "The model was scripted."})
    reasons = ["A <trace> is missing."]
    write_site(campaign, execution, summary, rows, Edition(None, True, reasons), target=tmp_path)
    said = [b"The model was scripted.", b"labelled internal", b"A &lt;trace&gt; is missing."]
    showing = [path for path, page in files_in(tmp_path).items() if all(s in page for s in said)]
    assert sorted(showing) == sorted(path for path in site if path.endswith(".html"))


def test_a_build_renders_only_the_pages_whose_inputs_changed(lab, site, tmp_path):
    lab, holdout = lab.copy(tmp_path / "lab"), lab.holdout
    with (
        mock.patch.object(render, "render", wraps=render.render) as rendered,
        mock.patch.object(changes, "diffed", wraps=changes.diffed) as diffed,
    ):
        assert lab.build("report", holdout).code == 0
        own = {"run.html", "pair.html", "arm.html", "scenario.html"}
        assert {call.args[0] for call in rendered.call_args_list} & own == set()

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
    assert after["execution.html"].count(b">superseded</td>") == 7


def test_rules_v1_have_their_own_verdicts_and_method(lab, tmp_path):
    lab, holdout = lab.copy(tmp_path / "lab"), lab.holdout
    lab.set(rules="v1")
    assert lab.build("pin", "report", holdout).code == 0
    site = {path: page.decode() for path, page in files_in(lab.latest / "site").items()}
    assert "= same" in site["index.html"]
    assert "changed after the first run" in site["index.html"].partition("<h1")[0]
    assert "whenever its mean differs" in site["method.html"]
    assert [path for path, page in site.items() if re.search("inconclusive|95%", page)] == []
