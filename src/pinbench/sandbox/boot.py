"""How the supervisor gets into a sandbox: as source, down its own standard input.

So no file of pinbench has to be where a Docker engine can mount it.
"""

from functools import cache
from importlib.resources import files

from pinbench.sandbox.protocol import TOOLCHAIN

_PROGRAM = """\
import sys
package = sys.modules["pinbench.sandbox"] = type(sys)("sandbox")
package.wire = sys.modules["pinbench.sandbox.wire"] = type(sys)("wire")
exec(compile({wire!r}, "wire.py", "exec"), vars(package.wire))
exec(compile({supervisor!r}, "supervisor.py", "exec"), {{"__name__": "__main__"}})
"""

_READER = """\
import os
s = b''
while len(s) < {size}: s += os.read(0, {size} - len(s)) or os._exit(1)
exec(s)"""


@cache
def program() -> bytes:
    """The first bytes to send to `first_process`."""
    package = files("pinbench.sandbox")
    sources = {name: (package / f"{name}.py").read_bytes() for name in ("wire", "supervisor")}
    return _PROGRAM.format(**sources).encode()


def first_process() -> list[str]:
    """What a sandbox starts."""
    reader = _READER.format(size=len(program()))
    return [f"{TOOLCHAIN}/bin/python3", "-I", "-S", "-B", "-c", reader]
