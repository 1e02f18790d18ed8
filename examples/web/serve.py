"""Export a model, install ONNX Runtime, and serve this page to this machine alone."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

HERE = Path(__file__).parent
RUNTIME = HERE / "node_modules" / "onnxruntime-web" / "dist"
RUNTIME_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
CREDITS = HERE.resolve().parents[1] / "LICENSE-OPEN-WEIGHTS"


def site_files(model):
    """From each of the site's addresses to its file. `model` is an exported one."""
    files = {path.name: path for path in (HERE / "index.html", *HERE.glob("*.js"))}
    files |= {f"runtime/{name}": RUNTIME / name for name in RUNTIME_FILES}
    return files | {"model.onnx": model}


def server_of(files, port=0):
    """It serves those files and no others."""

    class Handler(SimpleHTTPRequestHandler):
        # A browser refuses these under any other type, and Windows' own table can give another.
        extensions_map: ClassVar = {
            ".js": "text/javascript",
            ".mjs": "text/javascript",
            ".wasm": "application/wasm",
        }

        def translate_path(self, path):
            return str(files.get(urlsplit(path).path.removeprefix("/") or "index.html", ""))

        def end_headers(self):
            self.send_header("Cache-Control", "no-cache")  # The files may be edited meanwhile.
            super().end_headers()

        def log_message(self, *_):
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def install_runtime():
    if all((RUNTIME / name).exists() for name in RUNTIME_FILES):
        return
    if not (npm := shutil.which("npm")):
        sys.exit("The page needs npm, which comes with Node.js, to install ONNX Runtime.")
    command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
    if subprocess.run(command, cwd=HERE, stdout=sys.stderr).returncode:
        sys.exit("npm could not install ONNX Runtime.")


def exported(model, folder):
    """The ONNX file of a bundled model or a model's file. One that is exported already will do."""
    if model.lower().endswith(".onnx"):
        if not Path(model).is_file():
            sys.exit(f"There is no file {model}.")
        return Path(model)
    path = Path(folder, "model.onnx")
    command = [sys.executable, "-m", "lineament", "export", "-o", path, "--", model]
    if subprocess.run(command).returncode:
        sys.exit(1)
    return path


def publish(files, folder):
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        sys.exit(f"{folder} is not an empty folder. Remove it, or choose another.")
    try:
        # The terms in a model's metadata name the credits if they must go with it.
        if CREDITS.name.encode() in files["model.onnx"].read_bytes():
            files = files | {CREDITS.name: CREDITS}
        for name, source in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
    except OSError as error:
        sys.exit(f"Cannot write the site: {error}")
    print(f"Wrote the site to {folder}. Any web server can serve it, over HTTPS for a camera.")


def serve(files, port):
    try:
        server = server_of(files, port)
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot serve on port {port}: {error}")
    with server, suppress(KeyboardInterrupt):
        print(f"Open http://127.0.0.1:{server.server_port}/ and press Ctrl-C to stop.", flush=True)
        server.serve_forever()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", nargs="?", default="open68", help="a bundled model, or a .lineament or .onnx file"
    )
    parser.add_argument("--port", type=int, default=0, help="by default, any that is free")
    parser.add_argument(
        "--publish", type=Path, metavar="FOLDER", help="write the whole site there, and stop"
    )
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        files = site_files(exported(options.model, temporary))
        install_runtime()
        if options.publish:
            publish(files, options.publish)
        else:
            serve(files, options.port)


if __name__ == "__main__":
    main()
