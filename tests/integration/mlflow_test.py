"""Trains against a real MLflow server, and compares its history with metrics.jsonl: mlflow_test.py BUILD [folder].

With `folder` the server keeps its runs in the deprecated folder store, in place of SQLite.
"""

import base64
import collections
import json
import os
import re
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from demo_test import DATA, DEMO, write_sample
from mlflow_server import HOST, PATIENCE, Proxy, Server, closed_port

BUILD = Path(sys.argv[1]).resolve()
DRIVER = BUILD / "integration" / "mlflow_driver"
PYTHON = os.environ.get("TENTER_MLFLOW_PYTHON", "")
FOLDER_STORE = sys.argv[2:] == ["folder"]


def comparable(points):
    """SQL stores keep infinity as the largest double, and -0.0 as 0."""
    largest = sys.float_info.max
    return collections.Counter((key, step, "NaN" if value == "NaN" else max(-largest, min(float(value), largest)))
                               for key, step, value in points)


def pairs(run, kind):
    return {pair["key"]: pair["value"] for pair in run["data"][kind]}


class Training:
    """One log directory, and one experiment."""

    def __init__(self, server, scratch, name):
        self.server, self.logdir, self.experiment = server, scratch / name, f"{name} & ü"
        self.process = None

    def start(self, command, uri, expected=0, warnings=0, cwd=None, **variables):
        variables = {"TRACKING_URI": uri, "EXPERIMENT_NAME": self.experiment, **variables}
        environment = {**os.environ, **{f"MLFLOW_{name}": str(value) for name, value in variables.items()}}
        with subprocess.Popen(list(map(str, command)), env=environment, cwd=cwd, stdin=subprocess.DEVNULL, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as self.process:
            try:
                output = self.process.communicate(timeout=PATIENCE)[0]
            finally:
                self.process.kill()
        assert self.process.returncode == expected, f"{command} gave {self.process.returncode}:\n{output}"
        assert warnings is None or output.count("warning:") == warnings, f"{command}:\n{output}"
        return output

    def launch(self, uri, steps, *words, **more):
        return self.start([DRIVER, self.logdir, steps, *words], uri, **more)

    def run(self):
        runs = self.server.runs(self.experiment)
        assert len(runs) == 1, runs
        return runs[0]

    def journal(self):
        records = map(json.loads, (self.logdir / "metrics.jsonl").read_text().splitlines())
        return [(record["tag"], record["step"], record["value"]) for record in records]

    def check(self, status="FINISHED", last_step=sys.maxsize, run=None):
        run = run or self.run()
        held = comparable(self.server.history(run))
        wanted = comparable(point for point in self.journal() if point[1] <= last_step)
        assert wanted and held == wanted, f"missing {list(wanted - held)[:5]}, too many {list(held - wanted)[:5]}"
        assert run["info"]["status"] == status, run["info"]
        return run


def check_hard_life(training):
    """An outage, lost replies, kills amid training and amid sending, a roll-back, a preemption and a changed rate."""
    with closed_port() as port:
        output = training.launch(f"http://{HOST}:{port}", 60, "close_timeout=0", warnings=1)
    assert "the next launch sends the rest" in output, output

    calls = collections.Counter()

    def lose_replies(route, request, forward):
        kind = "points" if b'"metrics":[{' in request.body else route
        calls[kind] += 1
        reply = forward()
        return None if calls[kind] == 1 else (502, b"<html>") if (kind, calls[kind]) == ("points", 2) else reply

    with Proxy(training.server, lose_replies) as proxy:
        training.launch(proxy.uri, 60, warnings=None)  # it has nothing to train
        training.check()
        assert calls["runs/create"] == calls["experiments/create"] == 1 and calls["runs/update"], calls
        training.launch(proxy.uri, 900, "kill_at=170", expected=-signal.SIGKILL)

    def store_points_without_cursor_and_kill(route, request, forward):
        batch = json.loads(request.body) if route == "runs/log-batch" else {}
        if not batch.get("metrics"):
            return forward()
        training.process.kill()
        forward()
        stored.set()
        return None

    stored = threading.Event()
    with Proxy(training.server, store_points_without_cursor_and_kill) as proxy:
        training.launch(proxy.uri, 900, "preempt_at=280", expected=-signal.SIGKILL)
        assert stored.wait(PATIENCE)

    training.launch(training.server.uri, 900, "roll_back_at=330", "preempt_at=420", expected=75)
    assert "preempted" in pairs(training.check("KILLED"), "tags")["tenter.outcome"]
    output = training.launch(training.server.uri, 900, "rate=0.2")
    assert "'rate' is 0.2 in the program and 0.1 on the server" in output, output
    run = training.check()
    assert pairs(run, "params") == {"rate": "0.1", "optimizer": "adam", "empty": ""}, run
    assert {"tenter.changed.rate": "0.2", "owner": "ann"}.items() <= pairs(run, "tags").items(), run
    assert run["info"]["run_name"] == "driver" and run["info"]["end_time"] >= run["info"]["start_time"] > 0, run


def check_slow_request(training):
    """A batch that seemed lost takes effect after the history was read, just before it is sent again."""
    late = []

    def hold_back(route, request, forward):
        if b'"metrics":[{' in request.body:
            late.append(forward)
            if len(late) == 1:
                return None
            if len(late) == 2:
                late[0]()
        return forward()

    with Proxy(training.server, hold_back) as proxy:
        training.launch(proxy.uri, 20)
    training.check()


def check_going_back(training):
    """After a damaged checkpoint no point is doubled, and a fresh start in the folder is another run."""
    training.launch(training.server.uri, 70)
    first = training.journal()
    (training.logdir / "checkpoints/step-70.safetensors").write_text("damaged")
    output = training.launch(training.server.uri, 80, warnings=3)
    assert "'luck' has another value at step 51" in output, output
    old = training.run()
    assert comparable(training.server.history(old)) == comparable(first + [p for p in training.journal() if p[1] > 70])

    for checkpoint in training.logdir.glob("checkpoints/*"):
        checkpoint.unlink()
    training.launch(training.server.uri, 10, "live=1")
    (new,) = (run for run in training.server.runs(training.experiment) if run["info"] != old["info"])
    training.check(run=new)

    training.server.call("POST", "runs/delete", run_id=new["info"]["run_id"])
    assert "the run is deleted" in training.launch(training.server.uri, 20, warnings=1)
    given = training.server.call("POST", "runs/create", experiment_id="0")["run"]["info"]["run_id"]
    training.launch(training.server.uri, 20, RUN_ID=given)
    training.check(run=training.server.call("GET", "runs/get", run_id=given)["run"])
    other = training.start([DRIVER, training.logdir.with_suffix(".other"), 5], training.server.uri, RUN_ID=given)
    assert "names the run of another training" in other, other
    training.check(run=training.server.call("GET", "runs/get", run_id=given)["run"])


def check_odd_names(training):
    output = training.launch(training.server.uri, 3, "odd_names=1", warnings=2 if FOLDER_STORE else 1)
    keys = collections.Counter(key for key, _, _ in training.server.history(training.run()))
    assert keys[re.search("'top@1' is sent as '(.*?)'", output)[1]] == keys["größe/λ/損失"] == 3, keys
    assert sum(keys.values()) == len(training.journal()) - (3 if FOLDER_STORE else 0), keys


def check_silent_server(training):
    """The launch ends although no request ever does."""
    over = threading.Event()
    with Proxy(training.server, lambda *_: over.wait() and None) as proxy:
        try:
            output = training.launch(proxy.uri, 200, "close_timeout=0.2", warnings=1,
                                     HTTP_REQUEST_TIMEOUT=10 * PATIENCE)
        finally:
            over.set()
    assert "no time was left after 0.2 s" in output, output


def check_credentials(training):
    password, basic = "s3cret/word", base64.b64encode(b"ann:s3cret/word").decode()

    def guard(route, request, forward):
        given = request.headers["Authorization"]
        echo = json.dumps({"error_code": "BAD_REQUEST", "message": f"{given} is not {password[::-1]}"}).encode()
        return forward() if given in (f"Basic {basic}", "Bearer s3cret") else (400 if "Bearer" in given else 401, echo)

    with Proxy(training.server, guard) as proxy:
        output = training.launch(proxy.uri.replace("//", "//ann:s3cret-not@"), 1, warnings=1)
        assert "HTTP 401; check MLFLOW_TRACKING_USERNAME" in output, output
        output += training.launch(proxy.uri, 2, warnings=1, TRACKING_TOKEN="s3cret-not")
        assert "Bearer *** is not" in output, output
        output += training.launch(proxy.uri.replace("//", "//ann:s3cret%2Fword@"), 3)
        output += training.launch(proxy.uri, 4, TRACKING_USERNAME="ann", TRACKING_PASSWORD=password)
        output += training.launch(proxy.uri, 5, TRACKING_TOKEN="s3cret")
    files = [path.read_bytes() for path in training.logdir.rglob("*") if path.is_file()]
    for text in [output.encode(), json.dumps(training.check()).encode(), *files]:
        assert b"s3cret" not in text and basic[:12].encode() not in text, text


def check_workspace(training):
    workspaces = set()

    def note(route, request, forward):
        workspaces.add(request.headers["X-MLFLOW-WORKSPACE"])
        return forward()

    with Proxy(training.server, note) as proxy:
        assert "?workspace=team-a" in training.launch(proxy.uri, 3, WORKSPACE="team-a")
    assert workspaces == {"team-a"}, workspaces


def check_tls(training):
    pem = training.logdir.with_suffix(".pem")
    subprocess.run([Path(PYTHON).with_name("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", pem,
                    "-out", pem, "-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}"],
                   check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with Proxy(training.server, tls=tls) as proxy:
        assert "not up to date" in training.launch(proxy.uri, 1, "close_timeout=1", warnings=1)
        training.launch(proxy.uri, 2, TRACKING_INSECURE_TLS="True")
        (folder := training.logdir.with_suffix(".certificates")).mkdir()
        (folder / "own.pem").write_bytes(pem.read_bytes())
        subprocess.run([Path(PYTHON).with_name("openssl"), "rehash", folder], check=True)
        training.launch(proxy.uri, 3, TRACKING_SERVER_CERT_PATH=folder)
        training.start(["env", f"REQUESTS_CA_BUNDLE={pem}", DRIVER, training.logdir, 4], proxy.uri)
        tls.load_verify_locations(pem)
        tls.verify_mode = ssl.CERT_REQUIRED
        training.launch(proxy.uri, 5, TRACKING_SERVER_CERT_PATH=pem, TRACKING_CLIENT_CERT_PATH=pem)
    training.check()


def until_delivered(training, command, cwd=None):
    """On a busy machine the default wait of the close may not be enough, and then the next launch goes on."""
    deadline = time.monotonic() + PATIENCE
    while "warning:" in (output := training.start(command, training.server.uri, warnings=None, cwd=cwd)):
        assert "no time was left" in output and time.monotonic() < deadline, output


def check_guide(training):
    samples = BUILD / "tests" / "doc_samples"
    (place,) = (place for place in subprocess.check_output([samples], text=True).split() if "mlflow.md" in place)
    training.logdir.mkdir()
    until_delivered(training, [samples, place], cwd=training.logdir)
    training.logdir, training.experiment = training.logdir / "runs/tracked", "first steps"
    assert pairs(training.check(), "params")["rate"] == "0.1"


def check_demo(training):
    sample = write_sample(training.logdir.with_suffix(".data"), 300)
    until_delivered(training, [DEMO, "--data", sample, "--epochs", 2, "--logdir", training.logdir])
    assert pairs(training.check(), "params")["model"] == "mlp"


def main():
    if not PYTHON or not DRIVER.exists():
        print("skipped: it needs libcurl, and TENTER_MLFLOW_PYTHON, a Python with mlflow")
        return 77
    # Nothing here may reach, or sign in to, a server of the developer's.
    for name in [name for name in os.environ if re.search("^MLFLOW_|_PROXY$|_CA_BUNDLE$", name.upper())]:
        del os.environ[name]
    checks = [check_hard_life, check_going_back, check_odd_names, check_silent_server, check_credentials, check_tls]
    checks += [check_workspace] + ([] if FOLDER_STORE else [check_slow_request])
    checks += [check_guide] + ([check_demo] if DEMO.exists() and DATA.exists() else [])
    with tempfile.TemporaryDirectory(prefix="tenter-mlflow-") as name:
        scratch = Path(name)
        os.environ["HOME"] = name  # where no credentials are stored
        store = f"{scratch}/mlruns" if FOLDER_STORE else f"sqlite:///{scratch}/runs.db"
        with Server(PYTHON, scratch, store) as server:
            server.wait_until_ready()
            for check in checks:
                started = time.monotonic()
                check(Training(server, scratch, check.__name__))
                print(f"{check.__name__}: ok in {time.monotonic() - started:.1f} s", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
