"""The commands that read runs: status, plot, diff, fork and show."""

import json
import os
import platform
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from tool import DRIVER, TOOL, files_in, has, run, tenter, train

STORED = Path(__file__).resolve().parents[1] / "stored" / "data"
SVG = "{http://www.w3.org/2000/svg}"


def status_of(folder):
    (status,) = json.loads(tenter("status", "--json", folder))
    return status


def write_records(folder, records):
    folder.mkdir()
    lines = (json.dumps({"step": step, "tag": tag, "value": value}) + "\n" for step, tag, value in records)
    (folder / "metrics.jsonl").write_text("".join(lines))


def check_help(_):
    for command in ("verify", "status", "plot", "diff", "fork", "show"):
        has(tenter("--help"), command)
        has(tenter(command, "--help"), "Example", f"  tenter {command} ")
    has(tenter(expected=3), "Usage")
    has(tenter("stats", expected=3), "stats", "--help")


def check_states(runs):
    train("descent", runs / "a")
    train("descent", runs / "b", "kill_at=40", expected=-signal.SIGKILL)
    before = files_in(runs)
    table = tenter("status", runs / "a", runs / "b").splitlines()
    assert table[0].split() == ["run", "state", "step", "loss", "epoch_loss", "last", "seen"], table
    assert re.search(r"/a +finished +60/60 +0.000\d+ +█▂▁+ +0.001\d+ +\d+ s ago", table[1]), table
    assert re.search(r"/b +killed +\d+/60 ", table[2]), table
    has(tenter("status", runs / "a"), "rate = 0.05", "launch 1: from step 0 to 60", "\nloss\n", "┤")
    tenter("plot", runs / "a", runs / "b", "-o", runs.parent / "curves.svg")
    tenter("diff", runs / "a", runs / "b")
    tenter("show", runs / "b")
    assert files_in(runs) == before

    train("descent", runs / "b")
    status = status_of(runs / "b")
    assert [launch["state"] for launch in status["launches"]] == ["killed", "finished"], status
    assert status["hparams"] == {"rate": 0.05, "note": ""} and status["newest"]["system/memory"]["value"] > 1, status
    assert status["best"] == status_of(runs / "a")["best"]


def check_live_run(runs):
    with subprocess.Popen([DRIVER, "descent", runs, "sleep=0.02"], stdout=subprocess.DEVNULL) as training:
        while not (runs / "checkpoints" / "step-15.safetensors").exists():
            assert training.poll() is None
            time.sleep(0.01)
        training.send_signal(signal.SIGSTOP)  # so that it is still alive however slow this machine is
        try:
            watch = subprocess.Popen([TOOL, "status", "--watch", "--json", runs], stdout=subprocess.PIPE, text=True)
            assert json.loads(watch.stdout.readline())[0]["state"] == "running"
            has(tenter("status", runs), "running")
        finally:
            training.send_signal(signal.SIGCONT)
        updates = [json.loads(line)[0] for line in watch.communicate(timeout=60)[0].splitlines()]
    assert training.returncode == watch.returncode == 0 and updates[-1]["state"] == "finished", updates


def check_time_left(runs):
    """On another machine, whose lock this one may not see: 20 steps took 100 s, and 40 are left."""
    train("descent", runs, "epochs=1")
    fields = json.loads((runs / "run.json").read_text()) | {"state": "running", "step": 20, "limits": {"last_step": 60}}
    for age, state in ((0, "running"), (600, "killed")):
        now = time.time() - age
        fields["launches"][0] |= {"state": "running", "host": "another.example", "started": now - 100, "updated": now, "step": 20}
        (runs / "run.json").write_text(json.dumps(fields))
        status = status_of(runs)
        assert status["state"] == state and round(status["seconds_left"] or 0) == (0 if age else 200), status
        assert ("time left" in tenter("status", runs)) == (state == "running")


def check_best_is_up_to_date(runs):
    train("descent", runs, "epochs=1")
    with (runs / "metrics.jsonl").open("a") as records:  # as a run does between two writes of run.json
        records.write('{"step": 16, "tag": "loss", "value": 1e-09}\n{"step": 18, "tag": "loss", "value": 2}\n')
    assert status_of(runs)["best"]["loss"] == {"step": 16, "value": 1e-9}
    has(tenter("status", runs, "-m", "epoch_loss", "-m", "loss"), "2 (best 1e-09)")


def check_device_memory(runs):
    """With a stand-in for the CUDA driver, which the program has loaded or not."""
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split("."))) < (2, 34):
        return
    runs.mkdir()
    (runs / "driver.cpp").write_text('extern "C" int cuMemGetInfo_v2(unsigned long* unused, unsigned long* total) {'
                                     "*unused = 1 << 20; *total = 8 << 20; return 0; }")
    run(os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "driver.cpp", "-o", "libcuda.so.1", cwd=runs)
    run(DRIVER, "descent", runs / "loaded", env=os.environ | {"LD_PRELOAD": str(runs / "libcuda.so.1")})
    assert status_of(runs / "loaded")["newest"]["system/device_memory"]["value"] == 7
    run(DRIVER, "descent", runs / "not_loaded", env=os.environ | {"LD_LIBRARY_PATH": str(runs)})
    assert "system/device_memory" not in status_of(runs / "not_loaded")["newest"]


def check_earlier_releases(runs):
    folders = sorted(path.parent for path in STORED.glob("*/*/metrics.jsonl"))
    statuses = json.loads(tenter("status", "--json", *folders))
    assert len(statuses) == len(folders) > 20
    for folder, status in zip(folders, statuses):
        last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
        assert status["newest"][last["tag"]] == {"step": last["step"], "value": last["value"]}, folder
        has(tenter("show", folder), "sound: the checksum matches")
    has(tenter("diff", STORED / "mpi" / "stopped", STORED / "mpi" / "finished"), "agree wherever both have a record")
    has(tenter("plot", *folders[:3], "-o", runs / "old.svg"), "'loss'")


def check_what_is_no_run(runs):
    (runs / "empty").mkdir(parents=True)
    (runs / "file").touch()
    (runs / "foreign").mkdir()
    (runs / "foreign" / "run.json").write_text('{"mine": 1}')
    for name, why in (("empty", "is no run"), ("file", "is no run"), ("foreign", "is no run"), ("gone", "not exist")):
        for command in (["status"], ["plot", "-o", runs / "x.svg"], ["diff", runs / name]):
            (line,) = tenter(*command, runs / name, expected=3).splitlines()
            has(line, name, why)
    train("descent", runs / "a")
    has(tenter("status", runs / "file", runs / "a", expected=3), "is no run", "finished")
    has(tenter("plot", runs / "a", "-o", runs / "a" / "metrics.jsonl", expected=3), "must end in .svg")
    has(tenter("plot", runs / "a", "-m", "los", "-o", runs / "x.svg", expected=3), "did you mean 'loss'")
    for damage in ('{"tenter_run": 1, "sta', '{"tenter_run": 1, "state": 7}'):
        (runs / "a" / "run.json").write_text(damage)
        has(tenter("status", runs / "a"), "passed over", "unknown  60")


def check_text_stays_text(runs):
    text = '<b>&"\\\x1b[2J\x9b\n\uffffé'
    folder = runs / "\x1b]0;<a>"
    train("descent", folder, f"tag={text}", f"note={text}")
    assert json.loads((folder / "run.json").read_text())["hparams"]["note"] == text
    assert status_of(folder)["hparams"]["note"] == text and text in status_of(folder)["newest"]
    for command in (["status", folder, "-m", text], ["status", "--json", folder], ["diff", folder, folder], ["show", "--all", folder],
                    ["plot", folder, "-o", runs / "x.svg"], ["fork", folder, runs / "fork"]):
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", tenter(*command)), command
    labels = [each.text for each in ElementTree.parse(runs / "x.svg").iter(SVG + "text")]
    assert '<b>&"\\\\x1b[2J\\u009b\\n?é' in labels, labels


def check_plot(runs):
    runs.mkdir()
    write_records(runs / "long", ((step, "loss", 100 if step == 777 else 1 / step) for step in range(1, 5001)))
    write_records(runs / "odd", [(1, "loss", 1), (2, "loss", "NaN"), (3, "loss", 0.5), (1, "flat", 0), (2, "flat", 0),
                                 (1, "huge", 1.7e308), (2, "huge", -1.7e308), (1, "void", "Infinity")])
    with (runs / "odd" / "metrics.jsonl").open("a") as records:
        records.write('not a record\n{"step": 4, "tag": "unfinished", "value": 1')
    for scale in ([], ["--log"]):
        has(tenter("plot", runs / "long", runs / "odd", *scale, "-o", runs / "x.svg"), "'loss', 'flat', 'huge' and 'void'")
        assert not re.search("nan|inf", (runs / "x.svg").read_text())
        loss = ElementTree.parse(runs / "x.svg").find(SVG + "g")
        long, odd = (path.get("d") for path in loss.iter(SVG + "path") if path.get("stroke-width"))
        assert 256 <= long.count("L") < 512 and odd.count("M") == 2 and len(loss.findall(SVG + "polygon")) == 1
    has(tenter("status", runs / "odd", "-m", "void", "-m", "huge"), "no value is finite", "1.7e+308")
    assert status_of(runs / "long")["newest"]["loss"] == {"step": 5000, "value": 1 / 5000}


def check_fork_and_diff(runs):
    train("descent", runs / "a")
    checkpoint = runs / "a" / "checkpoints" / "step-30.safetensors"
    before = files_in(runs / "a")
    for name in ("same", "slower", "late"):
        tenter("fork", checkpoint, runs / name)
    assert status_of(runs / "same")["state"] == "forked"
    has(train("descent", runs / "same"), "branching from")
    train("descent", runs / "slower", "rate=0.02", "kill_at=50", expected=-signal.SIGKILL)
    has(train("descent", runs / "slower", "rate=0.02"), "resuming from")
    assert files_in(runs / "a") == before
    has(tenter("diff", runs / "a", runs / "same"), "no setting differs", "agree wherever both have a record")
    difference = tenter("diff", runs / "a", runs / "slower")
    assert re.search(r"hparam\(rate\) +0.05 +0.02\n", difference), difference
    has(difference, "agree up to step 30, and part at step 32: 'loss'")

    has(tenter("fork", checkpoint, runs / "a", expected=3), "not an empty folder")
    result = train("descent", runs / "a").splitlines()[-1]
    checkpoint.unlink()  # as pruning does
    assert train("descent", runs / "late").splitlines()[-1] == result


def check_show(runs):
    train("descent", runs, "export=1")
    listing = tenter("show", runs)
    assert re.search(r"^weights +F64 +\[2\] +16 B +model +weight$", listing, re.MULTILINE), listing
    has(listing, "a checkpoint of step 60", "JsonLinesSink", "sound: the checksum matches")
    has(tenter("show", "--all", runs), "tenter/position/epoch")
    weights = runs / "export.safetensors"
    has(tenter("show", weights), "it has no checksum")
    has(tenter("fork", weights, runs / "fork", expected=3), "not a checkpoint")
    weights.write_bytes(weights.read_bytes()[:-8] + struct.pack("<d", float("nan")))
    has(tenter("show", weights, expected=1), "NaN or infinity in 'w'")

    damaged = shutil.copy(runs / "checkpoints" / "step-60.safetensors", runs / "damaged.safetensors")
    data = bytearray(damaged.read_bytes())
    data[-100] ^= 1
    damaged.write_bytes(data)
    has(tenter("show", damaged, expected=1), "checksum does not match")
    has(tenter("fork", damaged, runs / "fork", expected=3), "checksum does not match")
    has(tenter("show", runs / "metrics.csv", expected=1), "not sound")
    assert not (runs / "fork").exists()


if __name__ == "__main__":
    for check in (check_help, check_states, check_live_run, check_time_left, check_best_is_up_to_date,
                  check_device_memory, check_earlier_releases, check_what_is_no_run,
                  check_text_stays_text, check_plot, check_fork_and_diff, check_show):
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch) / "runs")
        print(f"{check.__name__}: ok")
