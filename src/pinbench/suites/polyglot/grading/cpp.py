"""C++: the test file and the solution, linked to Catch's main, which is compiled only once."""

from pathlib import Path
from xml.etree import ElementTree

from .common import PREPARED, SCRATCH, Case, assemble, build, report, run

# Those that the exercises' CMakeLists.txt ask for.
_FLAGS = "-std=c++17 -Wall -Wextra -Wpedantic -Werror -pthread -DEXERCISM_RUN_ALL_TESTS"


def main() -> None:
    stem = assemble().name.replace("-", "_")
    sources = [name for name in (f"{stem}_test.cpp", f"{stem}.cpp") if Path(name).exists()]
    binary, results = SCRATCH / "tests", SCRATCH / "results.xml"
    flags = [*_FLAGS.split(), "-isystem", "/opt/dependencies/include"]
    build(["g++", *flags, *sources, PREPARED / "main.o", "-o", binary])
    run([binary, "--reporter", "xml", "--out", results])

    # Read as a stream, because a crash leaves the file unfinished.
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser(["end"])
    parser.feed(results.read_bytes() if results.exists() else b"")
    cases = []
    try:
        for *_, element in parser.read_events():
            if isinstance(element, ElementTree.Element) and element.tag == "TestCase":
                passed = element.find("OverallResult[@success='true']") is not None
                said = " ".join("".join(element.itertext()).split())
                cases.append(Case(element.get("name", ""), passed, said))
    except ElementTree.ParseError as error:
        print(f"Catch's report breaks off: {error}")
    report(cases)


if __name__ == "__main__":
    main()
