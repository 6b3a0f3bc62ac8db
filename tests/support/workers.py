"""Real `holdback` processes: commands that end, and workers on the embedded log or on Kafka."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import threading

import httpx
import pytest

from holdback.admin.web.access import read_local_token
from holdback.client.client import Client
from tests.support.local import eventually, free_port

HOLDBACK = [sys.executable, "-m", "holdback"]


def environment(**extra):
    """The tests' own, without the settings of whoever runs them."""
    return {name: value for name, value in os.environ.items() if not name.startswith("HOLDBACK_")} | extra


def holdback(*arguments, input=b"", env=None, cwd=None):
    """Run a command to its end. Its output comes back as text."""
    command = [*HOLDBACK, *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, timeout=120, env=environment(**env or {}), cwd=cwd)
    return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())


class Served:
    """One `holdback serve`, which keeps its port and its folder from one start to the next."""

    def __init__(self, folder, *arguments, config=None, token=None, env=None):
        """`config` is the text of its holdback.toml. If that declares tokens, `token` is the one to use."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.data, self.port = folder, folder / "data", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = ["serve", "--data", self.data, "--port", self.port, *arguments]
        self.program, self.process = HOLDBACK, None
        self._token = token
        self._env = environment(XDG_STATE_HOME=str(folder.parent), **env or {})
        if config is not None:
            (folder / "holdback.toml").write_text(config)
            self.arguments += ["--config", folder / "holdback.toml"]

    @property
    def token(self):
        return self._token or read_local_token(self.data)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self, *, wait=True):
        with (self.folder / "log").open("ab") as log:
            command = [*self.program, *map(str, self.arguments)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env)
        if wait:
            self.wait_ready()
        return self

    def ready(self):
        assert self.process.poll() is None, f"the worker exited with {self.process.returncode}:\n{self.log}"
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", trust_env=False, verify=False).status_code == 200

    def wait_ready(self):
        eventually(self.ready, 180, f"{self.url}/readyz")

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        if self.process is not None and self.process.poll() is None:
            self.stop(signal.SIGKILL)

    def wipe(self):
        """Kill it, and lose its disk."""
        self.kill()
        shutil.rmtree(self.data)

    def restart(self, *, wait=True):
        """Kill it, and start it again."""
        self.kill()
        return self.start(wait=wait)

    def client(self):
        return Client.http(self.url, token=self.token)

    def request(self, method, path, *, token=None, headers=None, **options):
        """With its own token, unless another is given. The token "" sends none."""
        token = self.token if token is None else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return httpx.request(
            method, self.url + path, headers=headers, timeout=60, trust_env=False, verify=False, **options
        )

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def cli(self, *arguments, **options):
        """Run a command against this worker."""
        return holdback(*arguments, env={"HOLDBACK_URL": self.url, "HOLDBACK_TOKEN": self.token}, **options)


@contextlib.contextmanager
def serving(folder):
    """Yields a function that starts workers. At the end they are killed, and their logs printed for a failed test."""
    workers = []

    def start(*arguments, brokers=None, prefix=None, partitions=2, wait=True, **options):
        if brokers is not None:
            arguments = ("--brokers", brokers, "--prefix", prefix, *arguments)
        if partitions is not None:
            arguments = ("--partitions", partitions, *arguments)
        workers.append(Served(folder / f"worker-{len(workers)}", *arguments, **options))
        return workers[-1].start(wait=wait)

    try:
        yield start
    finally:
        for worker in workers:
            worker.kill()
            print(f"--- the log of {worker.url} ---\n{worker.log[-20_000:]}")


@pytest.fixture
def serve(tmp_path):
    """`serve(*flags, config=None, token=None, env=None, partitions=2, wait=True)` starts an embedded worker."""
    with serving(tmp_path / "embedded") as start:
        yield start


@pytest.fixture
def serve_kafka(tmp_path, brokers, prefix):
    """The same on Kafka. All the workers of one test share its topics."""
    with serving(tmp_path / "kafka") as start:
        yield lambda *arguments, **options: start(*arguments, brokers=brokers, prefix=prefix, **options)


@contextlib.contextmanager
def in_process(folder, config="", partitions=2):
    """A worker in this process, where it starts in a moment and a test can reach into it."""
    # Every test run loads this module, and most need no web framework.
    from holdback.admin.config import load_config
    from holdback.admin.worker.worker import Worker

    (folder / "holdback.toml").write_text(f'server = {{data = "data", port = 0, partitions = {partitions}}}\n{config}')
    read = functools.partial(load_config, folder / "holdback.toml")
    with contextlib.closing(Worker(read(), read)) as worker:
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            eventually(lambda: worker.runtime.ready)
            yield worker
        finally:
            worker.stop()
            thread.join()
