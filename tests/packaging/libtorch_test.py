"""tenter::torch and tenter_precompile in projects outside the checkout. These are only configured, against a stand-in
for libtorch's package; the main build compiles and runs the same targets with the real one."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from consumers_test import ROOT, configure, exported_library, project, refusal, run

# Like a libtorch for CUDA, it enables a language.
STAND_IN = """
enable_language(C)
if(NOT TARGET torch)
  add_library(torch INTERFACE IMPORTED)
  target_compile_definitions(torch INTERFACE STAND_IN)
endif()
set(TORCH_LIBRARIES torch)
set(TORCH_CXX_FLAGS "{flags}")
"""
FIND = "find_package(tenter REQUIRED COMPONENTS torch)"


def stand_in(folder, version="2.5", flags=""):
    (package := folder / "share/cmake/Torch").mkdir(parents=True)
    (package / "TorchConfig.cmake").write_text(STAND_IN.format(flags=flags))
    (package / "TorchConfigVersion.cmake").write_text(f"set(PACKAGE_VERSION {version})")
    return folder


def command_for(name, commands):
    (command,) = (entry["command"] for entry in commands if Path(entry["file"]).name == name)
    return command


def check_way(folder, lines, *options):
    """The program gets libtorch and the header, and may have a file in the language that libtorch has enabled."""
    folder.mkdir()
    (folder / "kernel.c").touch()
    lines += ("\ntarget_compile_options(tenter_compiled PRIVATE -fno-plt)"
              "\nadd_executable(mixed main.cpp kernel.c)\ntarget_link_libraries(mixed PRIVATE tenter::torch)"
              "\ntenter_precompile(mixed)")
    commands = project(folder, lines, "", *options, target="tenter::tenter")
    mixed = [entry for entry in commands if "mixed.dir" in entry["command"]]
    assert all(flag in command_for("main.cpp", mixed) for flag in ("-DSTAND_IN", "-DTENTER_TORCH_COMPILED", "cmake_pch"))
    assert "cmake_pch" not in command_for("kernel.c", mixed)
    header = re.search('#include "(.*)"', (folder / "build/CMakeFiles/mixed.dir/cmake_pch.hxx").read_text())[1]
    assert "<torch/torch.h>" in Path(header).read_text()
    for library in ("compiled", "graph", "loop", "torch"):
        command = command_for(f"tenter_{library}.cpp", commands)
        assert "-fno-plt" in command and ("-DSTAND_IN" in command) == (library == "torch"), command
    assert "-fno-plt" not in command_for("main.cpp", mixed)
    print(f"{folder.name}: ok")


def check_refusals(work, prefix):
    old_abi = stand_in(work / "old_abi", flags="-D_GLIBCXX_USE_CXX11_ABI=0")
    for number, (option, words) in enumerate([
            ("-DCMAKE_DISABLE_FIND_PACKAGE_Torch=ON", "add its folder to CMAKE_PREFIX_PATH"),
            (f"-DLIBTORCH_ROOT={stand_in(work / 'old', '2.1.2')}", "2.3 or later, and this is 2.1.2"),
            (f"-DLIBTORCH_ROOT={old_abi}", "get its cxx11-abi build")]):
        message = refusal(work / f"refused_{number}", FIND, option, f"-DCMAKE_PREFIX_PATH={prefix}")
        assert words in message, message
    message = refusal(work / "refused_subdirectory", f'add_subdirectory("{ROOT}" tenter)\ntenter_find_torch()',
                      f"-DLIBTORCH_ROOT={old_abi}")
    assert "get its cxx11-abi build" in message, message
    project(work / "optional", "find_package(tenter REQUIRED OPTIONAL_COMPONENTS torch)", "",
            f"-DLIBTORCH_ROOT={old_abi}", f"-DCMAKE_PREFIX_PATH={prefix}", target="tenter::loop")


def check_export(work, prefix, libtorch):
    """A library on tenter::torch is installed, whichever way it got tenter, and brings tenter::torch to its users."""
    for name, lines in (("found", FIND), ("added", f'add_subdirectory("{ROOT}" tenter)\ntenter_find_torch()')):
        path = f"-DCMAKE_PREFIX_PATH={prefix};{libtorch}"
        installed = exported_library(work / f"library_{name}", lines, "tenter::torch", "int answer;", path,
                                     components="COMPONENTS torch")
        user = work / f"user_{name}"
        project(user, "find_package(library REQUIRED)", "", f"{path};{installed}", target="library::library")
        assert re.search(r"liblibrary\.a.*libtenter_torch\.a.*libtenter_compiled\.a", link_rules(user))
    print("export: ok")


def link_rules(folder):
    return "".join(path.read_text() for name in ("build.ninja", "link.txt") for path in folder.rglob(name))


def check_examples(work, prefix, build):
    """They find the real libtorch by CMAKE_PREFIX_PATH alone, and keep libtorch.so, which brings in CUDA."""
    found = re.search(r"^Torch_DIR:PATH=(.*)/share/cmake/Torch$", (Path(build) / "CMakeCache.txt").read_text(),
                      re.MULTILINE)
    for example in [*ROOT.glob("examples/libtorch*"), ROOT / "examples/splats"] if found else []:
        copy = Path(shutil.copytree(example, work / "examples" / example.name))
        configure(copy, f"-DCMAKE_PREFIX_PATH={found[1]};{prefix}")
        assert re.search(r'--no-as-needed,"[^"]*/libtorch\.so"', link_rules(copy)), example.name
        print(f"{example.name}: ok")


def main(build):
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve()
        prefix, libtorch = work / "prefix", stand_in(work / "libtorch")
        run("cmake", "--install", build, "--prefix", prefix)
        check_way(work / "installed", FIND, f"-DCMAKE_PREFIX_PATH={prefix};{libtorch}")
        check_way(work / "subdirectory", f'add_subdirectory("{ROOT}" tenter)\ntenter_find_torch()',
                  f"-DLIBTORCH_ROOT={libtorch}")
        check_way(work / "fetch_content", f'include(FetchContent)\nFetchContent_Declare(tenter SOURCE_DIR "{ROOT}")\n'
                  "FetchContent_MakeAvailable(tenter)\nfind_package(Torch REQUIRED)\ntenter_find_torch()",
                  f"-DCMAKE_PREFIX_PATH={libtorch}")
        check_refusals(work, prefix)
        check_export(work, prefix, libtorch)
        check_examples(work, prefix, build)


if __name__ == "__main__":
    main(sys.argv[1])
