"""A real MLflow server on the loopback address, and a proxy in front of it that can misbehave."""

import contextlib
import http.client
import http.server
import json
import os
import signal
import socket
import ssl
import subprocess
import threading
import time
import urllib.parse

HOST = "127.0.0.1"
PATIENCE = 300  # seconds, for any one thing


def exchange(port, method, path, body=None):
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=PATIENCE)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read()


@contextlib.contextmanager
def closed_port():
    """A port of this process's own, on which nobody listens."""
    with socket.socket() as holder:
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


class Server:
    def __init__(self, python, folder, store):
        with closed_port() as self.port:
            self.uri = f"http://{HOST}:{self.port}"
        self.log = folder / "server.log"
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true",
                 "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [python, "-m", "mlflow", "server", "--host", HOST, "--port", str(self.port), "--workers", "1",
                 "--backend-store-uri", store], cwd=folder, env={**os.environ, **quiet}, stdin=subprocess.DEVNULL,
                stdout=log, stderr=log, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # a child would go on serving
        self.process.wait()

    def wait_until_ready(self):
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if exchange(self.port, "GET", "/health")[0] == 200:
                    return
            time.sleep(0.1)
        raise AssertionError(f"the server did not start:\n{self.log.read_text()}")

    def call(self, method, route, **fields):
        path = f"/api/2.0/mlflow/{route}" + (f"?{urllib.parse.urlencode(fields)}" if method == "GET" else "")
        status, body = exchange(self.port, method, path, json.dumps(fields) if method == "POST" else None)
        assert status == 200, f"{route}: {status} {body}"
        return json.loads(body)

    def runs(self, experiment):
        found = self.call("GET", "experiments/get-by-name", experiment_name=experiment)["experiment"]
        return self.call("POST", "runs/search", experiment_ids=[found["experiment_id"]], run_view_type="ALL")["runs"]

    def history(self, run):
        """Each point as (key, step, value)."""
        points = []
        for key in (newest["key"] for newest in run["data"].get("metrics", [])):
            page = self.call("GET", "metrics/get-history", run_id=run["info"]["run_id"], metric_key=key,
                             max_results=25000)
            assert not page.get("next_page_token")
            points += [(key, int(point["step"]), point["value"]) for point in page["metrics"]]
        return points


class Proxy(http.server.ThreadingHTTPServer):
    """Serves `server` under /prefix. `meddle(route, request, forward)` returns (status, body), or None to hang up."""

    def __init__(self, server, meddle=lambda route, request, forward: forward(), tls=None):
        super().__init__((HOST, 0), ProxyRequest)
        self.target, self.meddle = server.port, meddle
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.uri = f"http{'s' if tls else ''}://{HOST}:{self.server_port}/prefix"
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ProxyRequest(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # so that a client may reuse the connection

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):  # the client was killed, or gave up
            super().handle()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.removeprefix("/prefix")
        route = path.removeprefix("/api/2.0/mlflow/").partition("?")[0]
        reply = self.server.meddle(route, self, lambda: exchange(self.server.target, self.command, path, self.body))
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply[0])
        self.send_header("Content-Length", str(len(reply[1])))
        self.end_headers()
        self.wfile.write(reply[1])

    do_POST = do_GET

    def log_message(self, *_):
        pass
