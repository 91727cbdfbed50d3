"""Small Harbor tasks."""

REWARD = "/logs/verifier/reward.txt"

FILES = {
    "task.toml": "",
    "instruction.md": "Write /app/done.\n",
    "environment/Dockerfile": "FROM ubuntu:24.04\nWORKDIR /app\n",
    "solution/solve.sh": "#!/bin/bash\ntouch /app/done\n",
    "tests/test.sh": f"#!/bin/bash\nif [ -e done ]; then echo 1; else echo 0; fi > {REWARD}\n",
}


def write_task(folder, changes=None):
    """A change to None leaves that file out."""
    for name, content in (FILES | (changes or {})).items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
