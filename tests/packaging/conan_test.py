"""Runs `conan create` with no remote: once with the system's dependencies, and once with packages that wrap them."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from consumers_test import ROOT, run
from libtorch_test import stand_in

TOOLS = Path(os.environ.get("TENTER_TOOLS", os.path.expanduser("~/.cache/tenter")))
CONAN = shutil.which("conan", path=TOOLS / "conan/bin")

# Name -> a version that the recipe accepts, the folder of its headers, and the CMake names that ConanCenter gives it.
DEPENDENCIES = {
    "fmt": ("9.1.0", "fmt", "fmt", "fmt::fmt"),
    "eigen": ("3.4.0", "Eigen", "Eigen3", "Eigen3::Eigen"),
    "nlohmann_json": ("3.11.2", "nlohmann", "nlohmann_json", "nlohmann_json::nlohmann_json"),
}
WRAPPER = """
import shutil
from conan import ConanFile

class Wrapper(ConanFile):
    package_type = "header-library"

    def package(self):
        shutil.copytree({headers!r}, self.package_folder + "/include/{folder}")

    def package_info(self):
        self.cpp_info.set_property("cmake_file_name", "{package}")
        self.cpp_info.set_property("cmake_target_name", "{target}")
        self.cpp_info.defines = ["FMT_HEADER_ONLY=1", "WRAPPED_{package}"]
"""


def export_wrappers(work, build):
    folders = [*filter(None, (Path(build) / "tests/include_folders.txt").read_text().splitlines())]
    for name, (version, folder, package, target) in DEPENDENCIES.items():
        headers = next(str(path) for parent in folders if (path := Path(parent) / folder).is_dir())
        (recipe := work / name / "conanfile.py").parent.mkdir()
        recipe.write_text(WRAPPER.format(headers=headers, folder=folder, package=package, target=target))
        run(CONAN, "export-pkg", recipe, "--name", name, "--version", version, "--no-remote")


def create(work, name, profile):
    """Returns the flags with which test_package was compiled."""
    source = work / name
    for folder in ("include", "cmake", "tests/packaging/test_package"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("build", "CMakeUserPresets.json"))
    for file in ("conanfile.py", "LICENSE"):
        shutil.copy(ROOT / file, source)
    (source / "profile").write_text(f"include(default)\n[settings]\ncompiler.cppstd=20\nbuild_type=Debug\n{profile}")
    run(CONAN, "create", source, "--no-remote", "--profile", source / "profile")
    assert list(source.glob("**/test_package/build/*/weights.safetensors")), "test_package did not run"
    print(f"{name}: ok")
    (commands,) = source.glob("**/test_package/build/*/compile_commands.json")
    return commands.read_text()


def main(build):
    if not CONAN:
        print("skipped: Conan is missing; `.ci/run` installs it")
        return 77
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve()
        (home := work / "home").mkdir()
        (home / "remotes.json").write_text('{"remotes": []}')
        if shutil.which("ninja"):
            (home / "global.conf").write_text("tools.cmake.cmaketoolchain:generator=Ninja")
        os.environ.update(CONAN_HOME=str(home), CMAKE_EXPORT_COMPILE_COMMANDS="ON")
        assert not run(CONAN, "remote", "list").strip()
        run(CONAN, "profile", "detect")

        platform = "".join(f"{name}/{version}\n" for name, (version, *_) in DEPENDENCIES.items())
        assert "WRAPPED" not in create(work, "platform", f"[platform_requires]\n{platform}")
        export_wrappers(work, build)
        os.environ.update(TENTER_COMPONENTS="torch", Torch_DIR=str(stand_in(work / "libtorch") / "share/cmake/Torch"))
        flags = create(work, "packages", "")
        assert "tenter_torch.cpp" in flags and "cmake_pch" in flags, flags
        assert list(home.rglob("p/cmake/tenter-precompiled.hpp"))
        assert all(f"WRAPPED_{package}" in flags for _, _, package, _ in DEPENDENCIES.values()), flags
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
