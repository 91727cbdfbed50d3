"""A tiny SWE-bench dataset."""

import json

from support.real_git import commit_all, git, lay

BASE = {
    ".gitattributes": b"*.txt text=auto\nsum.py export-ignore\n",
    ".gitignore": b"build/\nlib/\n",
    "sum.py": b"def add(a, b):\n    return a - b\n\n",
    "dos.bat": b"one\r\ntwo\r\nthree\r\n",
    "latin.dat": b"caf\xe9\n",
    "logo.bin": b"\0old",
    "checks/sums.py": b"import sum\n",
}
FIXED = b"def add(a, b):\n    return a + b\n\n"
FIX = """\
diff --git a/sum.py b/sum.py
--- a/sum.py
+++ b/sum.py
@@ -1,3 +1,3 @@
 def add(a, b):
-    return a - b
+    return a + b
 \n"""
TEST_PATCH = """\
diff --git a/checks/sums.py b/checks/sums.py
--- a/checks/sums.py
+++ b/checks/sums.py
@@ -1 +1,2 @@
 import sum
+assert sum.add(20, 22) == 42
"""


def write_instance(dataset, name, statement="Sums are wrong.", **fields):
    """Gives its repository, which is at the base commit."""
    repository = lay(dataset / name / "repo", BASE)
    git(repository, "init", "-q")
    instance = {
        "problem_statement": statement,
        "base_commit": commit_all(repository, "Base"),
        "patch": FIX,
        "test_patch": TEST_PATCH,
        "hints_text": "Try a + b.",
        "FAIL_TO_PASS": '["checks/sums.py"]',
        "PASS_TO_PASS": [],
    }
    (dataset / name / "instance.json").write_text(json.dumps(instance | fields))
    return repository
