"""The real Docker engine that tests use: the one that DOCKER_HOST names, and never another."""

import os
import secrets

import pytest

from pinbench.pinning.tools import system_request
from pinbench.sandbox.docker import Docker
from pinbench.sandbox.docker_engine import Engine, assemble_image
from pinbench.sandbox.protocol import SandboxError


def require_engine():
    """Skip the test if no engine is named. One that is named must answer."""
    if not os.environ.get("DOCKER_HOST"):
        pytest.skip("no Docker engine: set DOCKER_HOST (.ci/docker-engine starts one)")
    try:
        with Engine().client("answer") as client:
            client.ping()
    except SandboxError as error:
        pytest.fail(str(error), pytrace=False)


def system_kit(kits):
    return kits.install(kits.resolve(system_request(kits.platform)), "/opt/system")


_images = {}


def default_image(kits):
    require_engine()
    place = (os.environ["DOCKER_HOST"], kits.cache)
    if place not in _images:
        system = system_kit(kits)
        _images[place] = assemble_image(system.root, system.digest)
    return _images[place]


def docker_sandbox(kits, toolchain, *, owner=None, **limits):
    """A sandbox on the default image, or a skip. `toolchain` is the installed kit."""
    owner = owner or f"test-{secrets.token_hex(8)}"
    return Docker(toolchain.root, default_image(kits), owner=owner, **limits)
