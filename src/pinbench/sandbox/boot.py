"""How a supervisor gets into a sandbox: as source, down its own standard input.

So no file of pinbench has to be where a Docker engine can mount it.
"""

import marshal
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from pinbench.sandbox.protocol import TOOLCHAIN

Order = tuple[list[bytes], dict[bytes, bytes], bytes, bytes]
"""A command's arguments, variables and folder, and what stands in them for the model's address."""

_PYTHON_PROGRAM = """\
import sys
package = sys.modules["pinbench.sandbox"] = type(sys)("sandbox")
package.wire = sys.modules["pinbench.sandbox.wire"] = type(sys)("wire")
exec(compile({wire!r}, "wire.py", "exec"), vars(package.wire))
exec(compile({supervisor!r}, "supervisor.py", "exec"), {{"__name__": "__main__"}})
"""

_PYTHON_READER = """\
import os
s = b''
while len(s) < {size}: s += os.read(0, {size} - len(s)) or os._exit(1)
exec(s)"""

_PERL_READER = (
    "sysread STDIN, $s, {size} - length $s, length $s or exit 1 while length $s < {size}; "
    "eval $s; die $@"
)


@dataclass(frozen=True)
class Boot:
    """One of the supervisors, ready to be started."""

    first_process: list[str]
    program: bytes
    """The first bytes to send to that process."""
    encode: Callable[[Order], bytes]


@cache
def python() -> Boot:
    """The supervisor that can run any command."""
    sources = {name: _source(f"{name}.py") for name in ("wire", "supervisor")}
    program = _PYTHON_PROGRAM.format(**sources).encode()
    reader = _PYTHON_READER.format(size=len(program))
    # Every Python 3 reads version 2.
    return Boot(
        [f"{TOOLCHAIN}/bin/python3", "-I", "-S", "-B", "-c", reader],
        program,
        lambda order: marshal.dumps(order, 2),
    )


@cache
def perl() -> Boot:
    """The supervisor that starts sooner. It needs x86-64, and carries no model's connections."""

    def encode(order: Order) -> bytes:
        argv, env, cwd, _ = order
        return b"\0".join([cwd, b"%d" % len(argv), *argv, *map(b"=".join, env.items())])

    program = _source("supervisor.pl")
    reader = _PERL_READER.format(size=len(program))
    return Boot([f"{TOOLCHAIN}/bin/perl", "-e", reader], program, encode)


def _source(name: str) -> bytes:
    return (files("pinbench.sandbox") / name).read_bytes()
