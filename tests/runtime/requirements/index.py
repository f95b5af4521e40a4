"""Wheels made on the spot, and a package index on loopback that serves them."""

import hashlib
import io
import os
import ssl
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distributions

# Builds lib.py into a wheel, with no library to fetch. It writes beside its source, as most do.
SOURCE_FOLDER = {
    "pyproject.toml": """
        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]
        [project]
        name = "lib"
        version = "1"
    """,
    "backend.py": """
        import os, zipfile
        def build_wheel(folder, config_settings=None, metadata_directory=None):
            os.makedirs("build")
            with zipfile.ZipFile(f"{folder}/lib-1-py3-none-any.whl", "w") as wheel:
                wheel.write("lib.py")
                info = "lib-1.dist-info/"
                wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: lib\\nVersion: 1")
                wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
                wheel.writestr(info + "RECORD", "")
            return "lib-1-py3-none-any.whl"
    """,
    "lib.py": "release = 'first'",
}


def wheel(name, release="1.0", requires=(), **files):
    content = io.BytesIO()
    info = f"{name}-{release}.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    files = {
        f"{name}.py": f"release = {release!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **files,
    }
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in files))
    return f"{name}-{release}-py3-none-any.whl", content.getvalue()


def add_wheel(folder, *arguments, **options):
    name, content = wheel(*arguments, **options)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)
    return name


def printed(variables, code):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env={**os.environ, **variables}, text=True).strip()


def publish(folder, name, *arguments, **options):
    """Adds a wheel to the index in `folder`, and returns its hash."""
    file = add_wheel(folder / name, name, *arguments, **options)
    hashes = {
        w.name: hashlib.sha256(w.read_bytes()).hexdigest() for w in (folder / name).glob("*.whl")
    }
    links = (f'<a href="{wheel}#sha256={digest}">{wheel}</a>' for wheel, digest in hashes.items())
    (folder / name / "index.html").write_text("<!DOCTYPE html>" + "".join(links))
    return hashes[file]


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served(folder, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        server.shutdown()


def own_variables(**variables):
    """This process's, less every setting that could lead an installer to another index."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
    quiet = {"PIP_CONFIG_FILE": os.devnull, "PIP_RETRIES": "0", "PIP_NO_CACHE_DIR": "1"}
    return {**kept, **quiet, "PIP_DISABLE_PIP_VERSION_CHECK": "1", **variables}


def releases(folder):
    """The version of each library under `folder`."""
    paths = [str(path) for path in folder.glob("lib/*/site-packages")]
    return {each.name: each.version for each in distributions(path=paths)}
