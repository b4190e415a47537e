"""Wraps a built runner in a Python wheel and in npm packages. None of them has an install script.

Usage: packages.py PROGRAM TARGET VERSION FOLDER [LICENCE FILE...]
"""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

NAME = "cargo-agent-test"
COMMAND = "agent-test"
SUMMARY = "A test runner for AI agents"
LICENSE = "MIT OR Apache-2.0"
NPM_PLATFORMS = ["linux-x64", "linux-arm64", "darwin-arm64"]

Files = dict[str, bytes]


def wheel_platforms(target: str) -> list[str]:
    cpu = target.split("-")[0]
    if "darwin" in target:
        return [f"macosx_11_0_{cpu.replace('aarch64', 'arm64')}"]
    # The program is static, so it needs no C library.
    return [f"manylinux_2_17_{cpu}", f"musllinux_1_1_{cpu}"]


def mode_of(path: str) -> int:
    return 0o755 if Path(path).stem == COMMAND else 0o644


def record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"


def write_wheel(folder: Path, program: bytes, target: str, version: str, licences: Files) -> Path:
    stem, platforms = f"{NAME.replace('-', '_')}-{version}", wheel_platforms(target)
    metadata = f"Name: {NAME}\nVersion: {version}\nSummary: {SUMMARY}\nLicense-Expression: {LICENSE}\n"
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    files = {
        f"{stem}.data/scripts/{COMMAND}": program,
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.4\n{metadata}".encode(),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: false\n{tags}".encode(),
        **{f"{stem}.dist-info/licenses/{name}": text for name, text in licences.items()},
    }
    record = f"{stem}.dist-info/RECORD"
    files[record] = ("".join(record_line(*it) for it in files.items()) + f"{record},,\n").encode()
    path = folder / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | mode_of(name)) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED, 3)
    return path


def write_npm(folder: Path, name: str, version: str, fields: dict[str, object], files: Files) -> Path:
    manifest = {"name": name, "version": version, "description": SUMMARY, "license": LICENSE, **fields}
    path = folder / f"npm-{name}-{version}.tgz"
    with tarfile.open(path, "w:gz", compresslevel=3) as archive:
        for file, content in {"package.json": json.dumps(manifest, indent=2).encode(), **files}.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size, entry.mode = len(content), mode_of(file)
            archive.addfile(entry, io.BytesIO(content))
    return path


def main(program_path: str, target: str, version: str, out: str, *licence_paths: str) -> None:
    folder, program = Path(out), Path(program_path).read_bytes()
    licences = {Path(it).name: Path(it).read_bytes() for it in licence_paths}
    system, cpu = "darwin" if "darwin" in target else "linux", "x64" if target.startswith("x86_64") else "arm64"
    launcher = {f"{COMMAND}.cjs": Path(__file__).with_name("launcher.cjs").read_bytes()}
    of_launcher: dict[str, object] = {
        "bin": {COMMAND: f"{COMMAND}.cjs"},
        "optionalDependencies": {f"{NAME}-{platform}": version for platform in NPM_PLATFORMS},
    }
    of_platform: dict[str, object] = {"os": [system], "cpu": [cpu]}
    print(write_wheel(folder, program, target, version, licences))
    print(write_npm(folder, NAME, version, of_launcher, launcher | licences))
    print(write_npm(folder, f"{NAME}-{system}-{cpu}", version, of_platform, {COMMAND: program} | licences))


if __name__ == "__main__":
    main(*sys.argv[1:])
