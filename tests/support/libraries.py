"""Wheels and npm tarballs, made on the spot, so that no test needs a registry."""

import io
import json
import os
import subprocess
import tarfile
import zipfile

from uv import find_uv_bin


def wheel(folder, name, version, code="", requires=()):
    """Write a wheel of one module, which has `VERSION` and `code`."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}.py": f"VERSION = {version!r}\n{code}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for inner, text in files.items():
            archive.writestr(inner, text)
    return path


def tarball(folder, name, version, code=""):
    """Write an npm package of one module, which exports `VERSION` and has `code`."""
    folder.mkdir(parents=True, exist_ok=True)
    manifest = {"name": name, "version": version, "type": "module", "main": "index.js"}
    files = {
        "package.json": json.dumps(manifest),
        "index.js": f'export const VERSION = "{version}";\n{code}',
    }
    path = folder / f"{name}-{version}.tgz"
    with tarfile.open(path, "w:gz") as archive:
        for inner, text in files.items():
            entry = tarfile.TarInfo(f"package/{inner}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path


def offline(folder):
    """The variables with which uv finds only the wheels in `folder`, and npm asks no registry."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = folder / "uv.toml"
    settings.write_text(f"no-index = true\nfind-links = [{json.dumps(str(folder))}]\n")
    return {
        "UV_CONFIG_FILE": str(settings),
        "UV_OFFLINE": "1",
        "UV_CACHE_DIR": str(folder / "uv-cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_FIND_LINKS": str(folder),
        "npm_config_offline": "true",
        "npm_config_cache": str(folder / "npm-cache"),
        "npm_config_update_notifier": "false",
    }


def tool(root, variables, program, *words):
    """Run uv or npm as the app's author would."""
    program = find_uv_bin() if program == "uv" else program
    env = os.environ | variables
    done = subprocess.run([program, *words], cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
