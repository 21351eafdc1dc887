"""Uses tenter from projects outside the checkout, in each of the ways that the manual offers."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

CORE_PROGRAM = """
#include <tenter/core/tensor.hpp>
int main() { return tenter::to_string(tenter::Tensor(2.5)) == "2.5" ? 0 : 1; }
"""
FULL_PROGRAM = "#include <Eigen/Core>\n#include <nlohmann/json_fwd.hpp>\n" + CORE_PROGRAM
CURL_PROGRAM = """
#include <tenter/mlflow/detail/transport.hpp>
int main() { tenter::detail::mlflow::CurlTransport().cancel(); }
"""
VERSION_CHECK = """#include <tenter/version.hpp>
static_assert(TENTER_VERSION_MAJOR == {} && TENTER_VERSION_MINOR == {} && TENTER_VERSION_PATCH == {});
"""
LIBRARY = """
cmake_minimum_required(VERSION 3.22)
project(library CXX)
{lines}
add_library(library STATIC library.cpp)
target_link_libraries(library PUBLIC {target})
set_target_properties(library PROPERTIES OPTIMIZE_DEPENDENCIES ON)  # an archive need not wait for tenter's
install(TARGETS library EXPORT targets)
install(EXPORT targets NAMESPACE library:: DESTINATION share/library)
install(FILES library-config.cmake DESTINATION share/library)
"""
COMPILER = shlex.split(os.environ.get("CXX", "c++"))


def run(*command, cwd=None):
    result = subprocess.run([str(part) for part in command], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True,
                            text=True, check=False)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def configure(folder, *options):
    generator = ["-GNinja"] if shutil.which("ninja") else []
    run("cmake", "-S", folder, "-B", folder / "build", *generator, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options)


def project(folder, lines, program, *options, target):
    """Configures a project whose `app` links `target`, and returns its compile commands by file name."""
    folder.mkdir(exist_ok=True)
    (folder / "main.cpp").write_text(program)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.22)\nproject(consumer CXX)\n{lines}\n"
        f"add_executable(app main.cpp)\ntarget_link_libraries(app PRIVATE {target})\n")
    configure(folder, *options)
    commands = json.loads((folder / "build/compile_commands.json").read_text())
    for entry in commands:
        assert Path(entry["file"]).is_relative_to(folder), f"{folder.name}: tenter's own programs joined the build"
        imposed = re.search(r" -(W(?!invalid-pch)|O|march|DNDEBUG)", entry["command"])
        assert not imposed, f"{folder.name}: imposed flags: {entry}"
    return commands


def refusal(folder, lines, *options):
    """What CMake says of a project that it must refuse, on one line."""
    try:
        project(folder, lines, "", *options, target="tenter::tenter")
    except AssertionError as error:
        return " ".join(str(error).split())
    raise AssertionError(f"{folder.name} was not refused")


def exported_library(folder, lines, target, source, *options, components=""):
    """Builds a library that links `target`, and installs it with an export set. Returns the prefix."""
    folder.mkdir()
    (folder / "library.cpp").write_text(source)
    (folder / "CMakeLists.txt").write_text(LIBRARY.format(lines=lines, target=target))
    (folder / "library-config.cmake").write_text(
        f"include(CMakeFindDependencyMacro)\nfind_dependency(tenter {components})\n"
        'include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")')
    configure(folder, *options)
    run("cmake", "--build", folder / "build")
    run("cmake", "--install", folder / "build", "--prefix", folder / "prefix")
    shutil.rmtree(folder / "build")
    return folder / "prefix"


def consume(folder, lines, program, *options, target="tenter::tenter"):
    project(folder, lines, program, *options, target=target)
    run("cmake", "--build", folder / "build")
    assert not list(folder.rglob("libtenter_*.a")), f"{folder.name}: tenter's libraries were built unasked"
    run(folder / "build/app", cwd=folder)
    print(f"{folder.name}: ok")


def consume_as_library(folder, lines, *options):
    folder.mkdir()
    (folder / "library.cpp").write_text(FULL_PROGRAM.replace("main", "check"))
    lines += "\nadd_library(library SHARED library.cpp)\ntarget_link_libraries(library PRIVATE tenter::tenter)"
    consume(folder, lines, "int check();\nint main() { return check(); }", *options, target="library")


def compiled_parts(commands):
    """What a build compiles for tenter::compiled: each source's text, and the flags that name no path."""
    return {(Path(entry["file"]).read_text(), *re.findall(r" -(?:D|f|std)\S+", entry["command"]))
            for entry in commands if Path(entry["file"]).name.startswith("tenter_")}


def check_ways_to_compile(work, prefix, build):
    """The README's program with tenter::compiled, with the one file that stands for it, and with headers alone.

    The first is the `main` of an installed library, so its user gets tenter through that library's export set."""
    programs = re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (readme,) = (program for program in programs if "Graph graph" in program)
    library = exported_library(work / "library", "find_package(tenter REQUIRED)", "tenter::compiled", readme,
                               f"-DCMAKE_PREFIX_PATH={prefix}")
    folder = work / "compiled"
    shutil.copytree(ROOT / "examples/kmeans", folder / "kmeans")
    lines = ("find_package(library REQUIRED)\nadd_subdirectory(kmeans)\n"
             "get_target_property(type fmt::fmt TYPE)\nif(NOT type STREQUAL INTERFACE_LIBRARY)\n"
             'file(GENERATE OUTPUT fmt.txt CONTENT "$<TARGET_LINKER_FILE:fmt::fmt>")\nendif()')
    installed = project(folder, lines, "", f"-DCMAKE_PREFIX_PATH={prefix};{library}", target="library::library")
    run("cmake", "--build", folder / "build", "--target", "kmeans")
    assert not list(folder.rglob("tenter_graph.cpp.o")), "a program on tenter::loop compiled the graph's kernels"
    run("cmake", "--build", folder / "build")
    run(folder / "build/kmeans/kmeans", cwd=folder)

    # The same sources with the same flags need not be compiled a second time.
    added = project(work / "compiled_subdirectory", f'add_subdirectory("{ROOT}" tenter)', readme,
                    target="tenter::compiled")
    assert compiled_parts(added) and compiled_parts(added) == compiled_parts(installed)
    assert all("-DTENTER_COMPILED" in entry["command"] for entry in [*added, *installed])

    folders = (Path(build) / "tests/include_folders.txt").read_text().splitlines()
    compiler = [*COMPILER, "-std=c++20", "-pthread", f"-I{prefix / 'include'}",
                *(f"-idirafter{path}" for path in folders if path and Path(path) != ROOT / "include")]
    libraries = ["-DFMT_HEADER_ONLY=1", f"-I{prefix / 'include/tenter-bundled'}"]  # where fmt was fetched
    if (folder / "build/fmt.txt").exists():
        fmt = Path((folder / "build/fmt.txt").read_text())
        libraries = [fmt, f"-Wl,-rpath,{fmt.parent}"]
    (folder / "tenter.cpp").write_text("#include <tenter/compiled.hpp>\n")
    run(*compiler, "-DTENTER_COMPILED", *library.rglob("liblibrary.a"), "tenter.cpp", *libraries,
        "-o", "build/one_file", cwd=folder)
    # A function that lacks `inline` is defined by both files, and fails the link.
    (folder / "main.cpp").write_text(readme)
    (folder / "second.cpp").write_text("#include <tenter/tenter.hpp>\n")
    run(*compiler, "main.cpp", "second.cpp", *libraries, "-o", "build/header_only", cwd=folder)

    curves = set()
    for program in ("app", "one_file", "header_only"):
        (home := folder / f"home_of_{program}").mkdir()
        assert "loss" in run(folder / "build" / program, cwd=home)
        records = (home / "runs/first/metrics.csv").read_text().splitlines()
        curves.add(tuple(line for line in records if '"loss"' in line))
    assert len(curves) == 1 and all(curves), f"the ways to compile train differently: {curves}"
    print("compiled, one file and header-only: ok")


def sources_without_builds(target):
    for name in ("include", "cmake"):
        shutil.copytree(ROOT / name, target / name)
    for name in ("CMakeLists.txt", "LICENSE", "README.md"):
        shutil.copy(ROOT / name, target)
    return target


def check_pkg_config(folder, prefix):
    """Builds with nothing but the flags that pkg-config gives."""
    if not shutil.which("pkg-config"):
        print("pkg-config: skipped, it is not installed")
        return
    folder.mkdir()
    path = os.pathsep.join(filter(None, [str(prefix / "share/pkgconfig"), os.environ.get("PKG_CONFIG_PATH")]))
    query = ("env", f"PKG_CONFIG_PATH={path}", "pkg-config")
    for name, program in (("tenter", FULL_PROGRAM), ("tenter-core", CORE_PROGRAM)):
        version = run(*query, "--modversion", name).strip()
        (folder / "main.cpp").write_text(VERSION_CHECK.format(*version.split(".")) + program)
        run(*COMPILER, "-std=c++20", "main.cpp", *shlex.split(run(*query, "--cflags", "--libs", name)), cwd=folder)
        run(folder / "a.out")
    assert "eigen" not in run(*query, "--print-requires", "tenter-core")
    print(f"{folder.name}: ok")


def check_version(work, prefix):
    """CMake gives the version that C++ sees, and refuses a project that asks for a later one."""
    lines = ('find_package(tenter 99 QUIET)\nif(tenter_FOUND)\nmessage(FATAL_ERROR "version 99 was found")\nendif()\n'
             "find_package(tenter REQUIRED)\nadd_compile_definitions(MAJOR=${tenter_VERSION_MAJOR} "
             "MINOR=${tenter_VERSION_MINOR} PATCH=${tenter_VERSION_PATCH})")
    program = VERSION_CHECK.format("MAJOR", "MINOR", "PATCH") + "int main() {}"
    consume(work / "version", lines, program, f"-DCMAKE_PREFIX_PATH={prefix}")


def local_copies(work, build):
    """Options that hide each dependency, and point its fetch at a copy of the headers that `build` uses."""
    folders = [*filter(None, (Path(build) / "tests/include_folders.txt").read_text().splitlines())]
    hidden, copies = [], []
    for name, headers in (("fmt", "include/fmt"), ("Eigen3", "Eigen"), ("nlohmann_json", "include/nlohmann")):
        original = next(path for folder in folders if (path := Path(folder) / Path(headers).name).is_dir())
        shutil.copytree(original, work / "sources" / name / headers)
        hidden.append(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON")
        copies.append(f"-DFETCHCONTENT_SOURCE_DIR_{name.upper()}={work / 'sources' / name}")
    return hidden, copies


def check_fetching(work, source, build):
    """What is fetched suits a shared library, and is carried along by the manual's install, which builds nothing."""
    hidden, copies = local_copies(work, build)
    consume_as_library(work / "fetched_subdirectory", f'add_subdirectory("{source}" tenter)', *hidden, *copies)
    configure(source, *hidden, *copies, "-DTENTER_BUILD_TESTS=OFF", "-DTENTER_BUILD_EXAMPLES=OFF")
    run("cmake", "--install", source / "build", "--prefix", work / "bundle")
    shutil.rmtree(work / "sources")
    consume_as_library(work / "fetched_installed", "find_package(tenter REQUIRED)", *hidden,
                       f"-DCMAKE_PREFIX_PATH={work / 'bundle'}")
    assert "Requires: \n" in (work / "bundle/share/pkgconfig/tenter.pc").read_text()
    check_pkg_config(work / "fetched_pkg_config", work / "bundle")


def check_mlflow(work, prefix, build):
    """tenter::mlflow comes either way where libcurl is, and its absence is explained."""
    find = "find_package(tenter REQUIRED COMPONENTS mlflow)"
    if (Path(build) / "integration/mlflow_driver").exists():
        consume(work / "mlflow", find, CURL_PROGRAM, f"-DCMAKE_PREFIX_PATH={prefix}", target="tenter::mlflow")
        consume(work / "mlflow_subdirectory", f'add_subdirectory("{ROOT}" tenter)', CURL_PROGRAM,
                target="tenter::mlflow")
    hidden = (f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_CURL=ON")
    message = refusal(work / "no_curl", find, *hidden)
    assert "libcurl4-openssl-dev" in message, message

    demo = Path(shutil.copytree(ROOT / "examples/fashion_mnist", work / "demo_without_curl"))
    configure(demo, *hidden)
    commands = json.loads((demo / "build/compile_commands.json").read_text())
    command = next(entry["command"] for entry in commands if entry["file"].endswith("/demo.cpp"))
    assert "MLFLOW" not in command, command
    run(*shlex.split(command), "-fsyntax-only", cwd=demo / "build")


def check_examples(work, prefix, build):
    """Each must configure and find all its includes when copied out. The main build compiles the same sources."""
    for example in sorted(path.parent for path in ROOT.glob("examples/*/main.cpp")):
        needs_more = example.name in ("boosting", "solver") and not (Path(build) / "examples" / example.name).exists()
        if needs_more or re.match("libtorch|splats", example.name):
            continue
        copy = Path(shutil.copytree(example, work / "examples" / example.name))
        configure(copy, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=None")
        compiled = "-DTENTER_COMPILED" in (copy / "build/compile_commands.json").read_text()
        assert compiled or "tenter::core" in (copy / "CMakeLists.txt").read_text(), example.name
        for source in copy.glob("*.[ch]pp"):
            for local in re.findall(r'#include "((?!tenter/)[^"]+)"', source.read_text()):
                assert (copy / local).exists(), f"{example.name} includes {local}, which is outside its folder"
    print("examples: ok")


def check_fetched_cli11(work, prefix):
    """An example that is copied out fetches CLI11 where there is none. A stand-in takes the place of the download."""
    (work / "cli11/include").mkdir(parents=True)
    copy = Path(shutil.copytree(ROOT / "examples/language_model", work / "example_without_cli11"))
    configure(copy, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON",
              f"-DFETCHCONTENT_SOURCE_DIR_CLI11={work / 'cli11'}")
    assert str(work / "cli11/include") in (copy / "build/compile_commands.json").read_text()
    assert not [path for path in prefix.rglob("*.cmake") if "CLI11" in path.read_text()], "the library needs no CLI11"


def main(build):
    os.environ.pop("CMAKE_CXX_COMPILER_LAUNCHER", None)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve()
        run("cmake", "--install", build, "--prefix", work / "first")
        prefix = (work / "first").rename(work / "moved prefix")
        find = "find_package(tenter REQUIRED)"
        check_ways_to_compile(work, prefix, build)
        check_version(work, prefix)
        check_pkg_config(work / "pkg_config", prefix)
        consume(work / "core_only", "find_package(tenter REQUIRED COMPONENTS core)", CORE_PROGRAM,
                f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON", target="tenter::core")

        run("cpack", "--config", Path(build) / "CPackConfig.cmake", "-B", work / "packed", cwd=work)
        (archive,) = (work / "packed").glob("tenter-*.tar.gz")
        assert tarfile.is_tarfile(archive)
        run("cmake", "-E", "tar", "xf", archive, cwd=work)
        consume(work / "cpack", find, FULL_PROGRAM, f"-DCMAKE_PREFIX_PATH={work / archive.name.removesuffix('.tar.gz')}")

        consume(work / "subdirectory", f'add_subdirectory("{ROOT}" tenter)', FULL_PROGRAM)

        source = sources_without_builds(work / "repository")
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        run(*git, "init", "--initial-branch=main")
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "--message", "Snapshot")
        consume(work / "fetch_content", "include(FetchContent)\n"
                f"FetchContent_Declare(tenter GIT_REPOSITORY {source.as_uri()} GIT_TAG main)\n"
                "FetchContent_MakeAvailable(tenter)", FULL_PROGRAM)

        check_fetching(work, source, build)
        check_mlflow(work, prefix, build)
        check_examples(work, prefix, build)
        check_fetched_cli11(work, prefix)


if __name__ == "__main__":
    main(sys.argv[1])
