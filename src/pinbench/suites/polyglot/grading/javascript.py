"""JavaScript: Jest, with the exercise's own Babel settings."""

import json

from .common import SCRATCH, Case, assemble, report, run


def main() -> None:
    assemble()
    results = SCRATCH / "results.json"
    run(["jest", "--runInBand", "--ci", "--no-watchman", "--json", f"--outputFile={results}"])
    files = json.loads(results.read_text())["testResults"] if results.exists() else []
    cases = []
    for file in sorted(files, key=lambda file: str(file["name"])):
        if not file["assertionResults"]:
            cases.append(Case("it loads", False, file["message"]))
        for test in file["assertionResults"]:
            said = "\n".join(test["failureMessages"])
            cases.append(Case(test["fullName"], test["status"] == "passed", said))
    report(cases)


if __name__ == "__main__":
    main()
