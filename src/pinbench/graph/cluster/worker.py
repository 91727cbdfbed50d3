"""What the build calls on a Dask worker. `visit` names one build's stay there."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pinbench import places
from pinbench.agents.registry import find_agent
from pinbench.errors import PinbenchError
from pinbench.graph.approval import missing_requirements
from pinbench.graph.cluster.job import Job, News
from pinbench.graph.cluster.shipping import keep_files, read_order
from pinbench.pinning.equipment import Equipment
from pinbench.pinning.kits import Kits
from pinbench.pinning.toolchain import sandbox_platform
from pinbench.reporting.seal import this_release
from pinbench.running.access import Models
from pinbench.running.bench import Bench
from pinbench.store.execution import Execution
from pinbench.store.files import remove_tree
from pinbench.store.outputs import Outputs
from pinbench.store.parcels import Parcel

_LONG_POLL_SECONDS = 0.5
_ABANDONED_SECONDS = 24 * 3600


@dataclass
class _Visit:
    folder: Path
    bench: Bench
    models: Models
    resources: ExitStack
    jobs: dict[str, Job] = field(default_factory=dict)
    heard_at: float = field(default_factory=time.monotonic)


_visits: dict[str, _Visit] = {}
"""In memory only. A worker that restarts knows no visit, so it can repeat no work."""


def code() -> str:
    return this_release()["code"]


async def receive(visit: str, contents: list[bytes], dask_worker: Any) -> None:
    await asyncio.to_thread(keep_files, _folder(dask_worker, visit), contents)


async def admit(
    visit: str, order: bytes, roles: Sequence[str], models: Sequence[str], dask_worker: Any
) -> list[str]:
    """Install and check the kits of these roles. Gives all that this worker lacks."""
    logging.getLogger("distributed.worker").addFilter(_is_news)
    for name, old in list(_visits.items()):
        if time.monotonic() - old.heard_at > _ABANDONED_SECONDS:
            await leave(name, dask_worker)
    try:
        return await asyncio.to_thread(_admit, _folder(dask_worker, visit), order, roles, models)
    except (PinbenchError, OSError) as error:
        return [str(error)]


def open_job(
    visit: str, name: str, task: Callable[[Job], None], given: Parcel, dask_worker: Any
) -> bool:
    def is_closing() -> bool:
        return dask_worker.status.name in ("closing", "closed")

    if (found := _visits.get(visit)) and name not in found.jobs:
        found.jobs = {name: job for name, job in found.jobs.items() if not job.is_forgotten}
        found.heard_at = time.monotonic()
        folder = found.folder / secrets.token_hex(8)
        found.jobs[name] = Job(found.bench, found.models, folder, task, given, is_closing)
    return found is not None


def work(visit: str, name: str) -> None:
    """The one function that is a task of Dask, and so the one that Dask may run again."""
    if job := _job(visit, name):
        job.work()


async def ask(visit: str, name: str, received: int, said: int, stop: bool) -> News | None:
    """None if this process knows no such job."""
    until = time.monotonic() + _LONG_POLL_SECONDS
    while job := _job(visit, name):
        news = job.news(received, said, stop=stop)
        if news.parcel or news.said or news.is_over or time.monotonic() > until:
            return news
        await asyncio.sleep(0.01)
    return None


async def strays(marks: Collection[str]) -> list[tuple[str, str, int]]:
    """The jobs that began these attempts and have lost their build.

    For each: its visit, its name and how many parcels it has handed in.
    """
    jobs = [
        (visit, name, job)
        for visit, found in _visits.items()
        for name, job in found.jobs.items()
        if not job.begun.isdisjoint(marks)
    ]
    # One whose build still asks is not ours: the workspace was copied while that build ran.
    await asyncio.sleep(4 * _LONG_POLL_SECONDS * bool(jobs))
    found = []
    for visit, name, job in jobs:
        if time.monotonic() - job.heard_at > 2 * _LONG_POLL_SECONDS:
            job.is_stray = True
            found.append((visit, name, job.received))
    return found


async def leave(visit: str, dask_worker: Any) -> None:
    if found := _visits.pop(visit, None):
        for job in found.jobs.values():
            job.bench.stop.set()
        await asyncio.to_thread(found.resources.close)
    await asyncio.to_thread(remove_tree, _folder(dask_worker, visit))


def _is_news(record: logging.LogRecord) -> bool:
    """Dask would log each `ask`, twice a second for every job."""
    return record.args != (ask.__name__,)


def _job(visit: str, name: str) -> Job | None:
    return _visits[visit].jobs.get(name) if visit in _visits else None


def _folder(worker: Any, visit: str) -> Path:
    return Path(worker.local_directory).absolute() / visit


def _admit(folder: Path, sent: bytes, roles: Sequence[str], wanted: Sequence[str]) -> list[str]:
    order = read_order(folder, sent)
    if (platform := sandbox_platform()) != order.environment.platform:
        return [f"It is {platform}, and the runs are made on {order.environment.platform}."]
    campaign, outputs = replace(order.campaign, workspace=folder), Outputs(folder / order.outputs)
    equipment = Equipment(campaign.spec, order.lock, Kits(places.cache(), platform), folder, folder)
    execution = Execution(outputs.folder / str(order.execution))
    agent = find_agent(campaign.spec.agent.kind)
    bench = Bench(campaign, agent, equipment, outputs, execution, outputs.scratch)
    bench.environment = order.environment
    for role in roles:
        equipment.kit(role)
    resources = ExitStack()
    models = Models(bench, os.environ, resources)
    if not (missing := missing_requirements(bench, models, wanted)):
        _visits[folder.name] = _Visit(folder, bench, models, resources)
    return missing
