"""A server of tiny packages, which conda, npm and PyPI clients each take for their registry."""

import base64
import contextlib
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
_JSON = "application/json"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tar(files, compression):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text.encode()), 0o755 if text[:2] == "#!" else 0o644
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Registry:
    def __init__(self, url):
        self.url = url
        self.files = {}
        self.pages = {}
        self.asked = []
        self.before_reply = lambda path: None
        self.down = False
        self.variables = {
            "CONDA_CHANNEL_ALIAS": url,
            "npm_config_registry": f"{url}/npm/",
            "npm_config_fetch_retries": "0",
            "UV_DEFAULT_INDEX": f"{url}/simple/",
            "UV_HTTP_RETRIES": "0",
            "no_proxy": "127.0.0.1",
        }
        for subdir in ("linux-64", "linux-aarch64", "noarch"):
            index = {"info": {"subdir": subdir}, "packages": {}}
            self.pages[f"/conda-forge/{subdir}/repodata.json"] = (_JSON, index)

    def conda(self, name, version, files=None, depends=(), subdirs=("linux-64", "linux-aarch64")):
        files = files or {f"bin/{name}": f"#!/bin/sh\necho {name} {version}\n"}
        paths = [
            {"_path": path, "path_type": "hardlink", "sha256": sha256(text.encode())}
            | {"size_in_bytes": len(text.encode())}
            | (
                {"prefix_placeholder": PLACEHOLDER, "file_mode": "text"}
                if PLACEHOLDER in text
                else {}
            )
            for path, text in files.items()
        ]
        for subdir in subdirs:
            index = {"name": name, "version": version, "build": "0", "build_number": 0}
            index |= {"subdir": subdir, "depends": list(depends)}
            info = {
                "info/index.json": json.dumps(index),
                "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}),
            }
            file, content = f"{name}-{version}-0.tar.bz2", tar(info | files, "bz2")
            self.files[f"/conda-forge/{subdir}/{file}"] = content
            listed = self.pages[f"/conda-forge/{subdir}/repodata.json"][1]["packages"]
            listed[file] = index | {"sha256": sha256(content), "size": len(content)}

    def npm(self, name, version, files=None, **fields):
        package = {"name": name, "version": version, **fields}
        files = {"package.json": json.dumps(package)} | (files or {})
        files.setdefault("index.js", f"module.exports = '{name} {version}'")
        content = tar({f"package/{path}": text for path, text in files.items()}, "gz")
        path = f"/npm/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self.files[path] = content
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        _, page = self.pages.setdefault(f"/npm/{name}", (_JSON, {"name": name, "versions": {}}))
        dist = {"tarball": self.url + path, "integrity": integrity}
        page["versions"][version] = package | {"dist": dist}
        page["dist-tags"] = {"latest": version}
        return path

    def wheel(self, name, version, files=None, requires=(), scripts="", tag="py3-none-any"):
        info = f"{name}-{version}.dist-info"
        files = dict(files or {f"{name}.py": f"VERSION = '{version}'"})
        files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files[f"{info}/METADATA"] += "".join(f"Requires-Dist: {need}\n" for need in requires)
        files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{scripts}\n"
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        return self.upload(name, f"{name}-{version}-{tag}.whl", buffer.getvalue())

    def upload(self, name, file, content):
        self.files[f"/files/{file}"] = content
        empty = ("application/vnd.pypi.simple.v1+json", {"name": name, "files": []})
        _, page = self.pages.setdefault(f"/simple/{name}/", empty)
        hashes = {"sha256": sha256(content)}
        page["files"].append({"filename": file, "url": f"/files/{file}", "hashes": hashes})
        return f"/files/{file}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server.registry, unquote(self.path)
        registry.asked.append(path)
        registry.before_reply(path)
        if registry.down:
            return
        kind, content = "application/octet-stream", registry.files.get(path)
        if path in registry.pages:
            kind, content = registry.pages[path][0], json.dumps(registry.pages[path][1]).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content or b"")

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.registry = Registry(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.registry
        finally:
            server.shutdown()
