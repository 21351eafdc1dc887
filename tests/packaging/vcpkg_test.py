"""Installs the overlay port with vcpkg, and builds against it. Nothing is downloaded: the ports of the dependencies are
empty ones, which leave those to the system."""

import json
import os
import sys
import tempfile
from pathlib import Path

from consumers_test import FULL_PROGRAM, ROOT, VERSION_CHECK, consume, run

VCPKG = Path(os.environ.get("TENTER_TOOLS", os.path.expanduser("~/.cache/tenter"))) / "vcpkg"
PORTS = ROOT / "cmake/vcpkg"


def main():
    if not (VCPKG / "bin/vcpkg").exists():
        print("skipped: vcpkg is missing; `.ci/run` installs it")
        return 77
    manifest = json.loads((PORTS / "tenter/vcpkg.json").read_text())
    root = VCPKG / "share/vcpkg"
    os.environ.update(VCPKG_ROOT=str(root), VCPKG_DISABLE_METRICS="1", VCPKG_FORCE_SYSTEM_BINARIES="1")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve()
        for name in (each for each in manifest["dependencies"] if isinstance(each, str)):
            assert (root / "ports" / name).is_dir(), f"vcpkg has no port {name}"
            (port := work / "system" / name).mkdir(parents=True)
            (port / "vcpkg.json").write_text(json.dumps({"name": name, "version": "0"}))
            (port / "portfile.cmake").write_text("set(VCPKG_POLICY_EMPTY_PACKAGE enabled)")
        run(VCPKG / "bin/vcpkg", "install", "tenter", f"--overlay-ports={PORTS}", f"--overlay-ports={work / 'system'}",
            "--no-downloads", "--binarysource=clear", "--enforce-port-checks", f"--downloads-root={work / 'downloads'}",
            *(f"--x-{name}-root={work / name}" for name in ("install", "buildtrees", "packages")), cwd=work)
        assert not list((work / "install").rglob("tenter-bundled")), "the port fetched a dependency"
        consume(work / "vcpkg", "find_package(tenter CONFIG REQUIRED COMPONENTS graph loop)",
                VERSION_CHECK.format(*manifest["version"].split(".")) + FULL_PROGRAM,
                f"-DCMAKE_TOOLCHAIN_FILE={root}/scripts/buildsystems/vcpkg.cmake",
                f"-DVCPKG_INSTALLED_DIR={work / 'install'}")
        assert f"tenter_DIR:PATH={work / 'install'}" in (work / "vcpkg/build/CMakeCache.txt").read_text()
    return 0


if __name__ == "__main__":
    sys.exit(main())
