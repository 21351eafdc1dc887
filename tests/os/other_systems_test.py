"""Compiles os/ as if this were not Linux: it may then use only what macOS and the BSDs have too, and must work."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"

# POSIX, but for flock and ioctl, which all those systems have. Names that C++ or C itself gives are not listed.
PORTABLE = set("""
    close closedir dlclose dlopen dlsym dup2 fcntl fileno flock fnmatch fstat fsync ftruncate gethostname getpgrp getpid
    getrusage initstate ioctl isatty kill mkdir open opendir poll pread pthread_atfork pthread_mutex_lock
    pthread_mutex_unlock pthread_sigmask pwrite readdir setstate sigaction sigaddset sigemptyset sigismember sigpending
    sigwait stat sysconf tcgetpgrp""".split())
STANDARD = re.compile(r"_.*|mem[a-z]+|bcmp|str[a-z]+|f(open|close|flush|write|printf|putc|puts)|std(err|out)|"
                      r"abort|free|malloc|getenv|raise|remove|rename|signal")
MACOS = ["-DF_FULLFSYNC=51", "-DF_SETNOSIGPIPE=73", "-DF_GETNOSIGPIPE=74"]


def main(build):
    if sys.platform != "linux":
        print("skipped: the other tests run this system's own branches")
        return 77
    folders = (Path(build) / "tests/include_folders.txt").read_text().splitlines()
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-pthread", "-Wall", "-Wextra", "-Werror",
                "-U__linux__", f"-I{INCLUDE}", *(f"-idirafter{folder}" for folder in folders if folder)]
    headers = sorted(INCLUDE.glob("tenter/os/*.hpp"))
    with tempfile.TemporaryDirectory() as scratch:
        source, compiled, program = (Path(scratch, name) for name in ("os.cpp", "os.o", "as_macos"))
        source.write_text("#define TENTER_CORE_BODIES\n" + "".join(f'#include "{path}"\n' for path in headers))
        subprocess.run([*compiler, "-DTENTER_COMPILED", "-c", source, "-o", compiled], check=True)
        used = set(subprocess.check_output(["nm", "-u", compiled], text=True).split()[1::2])
        assert "pwrite" in used, "the bodies of os/ were not compiled"
        unknown = sorted(name for name in used - PORTABLE if not STANDARD.fullmatch(name))
        assert not unknown, f"put {unknown} under `#ifdef __linux__` or, if macOS has them too, list them here"
        assert not re.search(rb"/proc/|/sys/fs", compiled.read_bytes()), "only Linux has /proc and /sys"

        subprocess.run([*compiler, *MACOS, "-DFMT_HEADER_ONLY", HERE / "as_macos.cpp", "-o", program], check=True)
        subprocess.run([program], check=True)
    print(f"{len(headers)} headers of os/ need nothing that only Linux has")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
