"""A local model's weights: pinned by hash, and fetched from Hugging Face or read from disk."""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.pinning.lock import WeightsLock
from pinbench.pinning.tools import PYPI_SITE, WEIGHTS, failure
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import TOOLCHAIN, WORKSPACE, Command, Mount, Sandbox
from pinbench.spec.kit import Weights
from pinbench.store.records import sha256_of

_CONVERTED = "model.gguf"
_DESCRIPTIONS = ["config.json", "tokenizer.json", "tokenizer_config.json"]
_SPLIT = re.compile(r"(.*)-\d{5}-of-(\d{5})(\.gguf)", re.IGNORECASE)
_QUIET_SECONDS = 5
_SILENCE_SECONDS = 120
_CONVERSION_SECONDS = 3600
_USE_GGUF = "Name a GGUF file, as in {hub: OWNER/NAME-GGUF, file: NAME-Q4_K_M.gguf}."


def resolve(wanted: Weights, workspace: Path | None) -> WeightsLock:
    """Pin a model's commit and file hashes. Hugging Face lists the hashes of large files."""
    if not wanted.hub:
        return WeightsLock(files=_hashes_on_disk(wanted, workspace))
    hub = _Repository(wanted.hub)
    commit = hub.commit_of(wanted.revision)
    listed = hub.files(commit, PurePosixPath(wanted.file or "").parent)
    if wanted.file:
        names = _parts(wanted.file)
    else:
        names = sorted(name for name in listed if re.fullmatch(r"model.*\.safetensors", name))
        names = [*_DESCRIPTIONS, *(names or ["model.safetensors"])]
    if missing := [name for name in names if name not in listed]:
        offered = [name for name in listed if name.endswith(".gguf")]
        fix = f"Set `file` to one of: {', '.join(offered)}." if offered else _USE_GGUF
        raise RefusedError(f"{wanted.hub} has no {missing[0]} at {wanted.revision}. {fix}")
    small = {name: hub.read(commit, name) for name in names if not listed[name]}
    if not wanted.file and not _is_convertible(small):
        raise RefusedError(
            f"pinbench converts only SmolLM2's safetensors, and not {wanted.hub}'s. {_USE_GGUF}"
        )
    files = {name: listed[name] or hashlib.sha256(small[name]).hexdigest() for name in names}
    return WeightsLock(commit=commit, files=files)


def install(
    wanted: Weights,
    locked: WeightsLock,
    root: Path,
    work: Path,
    sandbox: Callable[[], Sandbox],
    say: Callable[[str], None],
) -> None:
    """Download a model's GGUF files into a kit, or convert its safetensors into one."""
    if not (wanted.hub and locked.commit):
        return  # A file on this machine may be very large, so it is not copied.
    converter = None if wanted.file else sandbox()
    folder = work / "safetensors" if converter else root / WEIGHTS
    folder.mkdir()
    for name, sha256 in locked.files.items():
        target = folder / PurePosixPath(name).name
        found = _Repository(wanted.hub).download(locked.commit, name, target, say)
        if found != sha256:
            said = f"hash mismatch\nlocked   {sha256}\nreceived {found}"
            raise failure(f"install {name} from {wanted.hub}", said)
    if converter:
        say(f"Converting {wanted.hub} to GGUF")
        _convert(folder, root, converter)


def gguf_path(wanted: Weights, locked: WeightsLock, root: Path, workspace: Path) -> Path:
    """Return the GGUF file to serve. A file of the user's own is checked against the lock."""
    if wanted.hub:
        return root / WEIGHTS / PurePosixPath(_parts(wanted.file or _CONVERTED)[0]).name
    if _hashes_on_disk(wanted, workspace) != locked.files:
        raise RefusedError(
            f"{wanted.file} has changed since it was pinned. "
            "Restore it, or accept it and make its runs again: doit pin"
        )
    return _paths_on_disk(wanted, workspace)[0]


def _parts(file: str) -> list[str]:
    """List all parts of a model file. A large one is NAME-00001-of-00003.gguf and so on."""
    if not (split := _SPLIT.fullmatch(file)):
        return [file]
    stem, total, suffix = split.groups()
    return [f"{stem}-{n:05}-of-{total}{suffix}" for n in range(1, max(int(total), 1) + 1)]


def _paths_on_disk(wanted: Weights, workspace: Path | None) -> list[Path]:
    return [(workspace or Path()) / os.path.expanduser(part) for part in _parts(wanted.file or "")]


def _hashes_on_disk(wanted: Weights, workspace: Path | None) -> dict[str, str]:
    hashes = {}
    for path in _paths_on_disk(wanted, workspace):
        try:
            with path.open("rb") as file:
                if file.read(4) != b"GGUF":
                    raise RefusedError(f"{path} is not a GGUF file. Download the model again.")
            hashes[path.name] = sha256_of(path)
        except OSError as error:
            raise RefusedError(
                f"The model's file {path} cannot be read: {error.strerror}. "
                "Check `file` under `local`. A relative path starts at the workspace."
            ) from None
    return hashes


def _is_convertible(texts: dict[str, bytes]) -> bool:
    """Whether a model is a plain Llama network with SmolLM2's tokenizer, as convert.py assumes."""
    try:
        config, tokenizer = json.loads(texts["config.json"]), json.loads(texts["tokenizer.json"])
        steps = [step["type"] for step in tokenizer["pre_tokenizer"]["pretokenizers"]]
        extras = ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config")
        return (
            config["architectures"] == ["LlamaForCausalLM"]
            and not any(map(config.get, extras))
            and steps == ["Digits", "ByteLevel"]
        )
    except (KeyError, TypeError, ValueError):
        return False


def _convert(folder: Path, root: Path, sandbox: Sandbox) -> None:
    (root / WEIGHTS).mkdir()
    source = Path(__file__).with_name("convert.py").read_text(encoding="utf-8")
    command = Command(
        [f"{TOOLCHAIN}/bin/python3", "-c", source, "/opt/model", f"{WORKSPACE}/{_CONVERTED}"],
        mounts=[
            Mount(root / WEIGHTS, WORKSPACE, writable=True),
            Mount(folder, "/opt/model"),
            Mount(root / PYPI_SITE, "/opt/packages"),
        ],
        env={"PYTHONPATH": "/opt/packages"},
        timeout_seconds=_CONVERSION_SECONDS,
    )
    output = Excerpt(2000)
    if not sandbox.run(command, output, output).succeeded:
        raise failure("convert the model to GGUF", output.text())


class _Repository:
    """One model's repository on Hugging Face, or on the mirror that HF_ENDPOINT names."""

    def __init__(self, name: str) -> None:
        self._name = name

    def commit_of(self, revision: str) -> str:
        with self._get(f"api/models/{self._name}/revision/{quote(revision, safe='')}") as reply:
            return str(json.load(reply)["sha"])

    def files(self, commit: str, folder: PurePosixPath) -> dict[str, str | None]:
        """List a folder's files, each with its SHA-256 if the file is a large one."""
        place = "/".join([commit, *map(quote, folder.parts)])
        with self._get(f"api/models/{self._name}/tree/{place}") as reply:
            return {entry["path"]: entry.get("lfs", {}).get("oid") for entry in json.load(reply)}

    def read(self, commit: str, file: str) -> bytes:
        with self._get(f"{self._name}/resolve/{commit}/{quote(file)}") as reply:
            return reply.read()

    def download(self, commit: str, file: str, target: Path, say: Callable[[str], None]) -> str:
        """Download a file to `target`, reporting progress, and return its SHA-256."""
        content, said = hashlib.sha256(), time.monotonic()
        path = f"{self._name}/resolve/{commit}/{quote(file)}"
        with self._get(path) as reply, target.open("wb") as written:
            total = f" of {reply.length / 1e6:,.0f}" if reply.length else ""
            while chunk := reply.read(2**20):
                content.update(chunk)
                written.write(chunk)
                if time.monotonic() - said >= _QUIET_SECONDS:
                    said = time.monotonic()
                    say(f"Downloading {file}: {written.tell() / 1e6:,.0f}{total} MB")
            if reply.length:
                raise HTTPException(f"{file} broke off after {written.tell():,} bytes")
        return content.hexdigest()

    @contextmanager
    def _get(self, path: str) -> Iterator[HTTPResponse]:
        hub = os.environ.get("HF_ENDPOINT", "").rstrip("/") or "https://huggingface.co"
        doing = f"get {self._name} from Hugging Face"
        try:
            request = Request(f"{hub}/{path}")
            if token := "".join(os.environ.get("HF_TOKEN", "").split()):
                # Large files are redirected to other hosts, which must not see the token.
                request.add_unredirected_header("Authorization", f"Bearer {token}")
            with urlopen(request, timeout=_SILENCE_SECONDS) as reply:
                yield reply
        except HTTPError as error:
            error.close()
            if error.code not in (401, 403, 404):
                raise failure(doing, f"server error {error.code}") from None
            fix = "Check `hub`, `revision` and `file`. For a gated or private model, set HF_TOKEN."
            raise RefusedError(
                listing(f"Could not {doing}:", [f"{error.code} for {path}"], fix)
            ) from None
        except (OSError, HTTPException) as error:
            raise failure(doing, f"request failed: {error}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise PinbenchError(
                f"Could not {doing}: the address or its answer is not a hub's. Check HF_ENDPOINT."
            ) from error
