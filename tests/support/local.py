"""What tests need of the machine that they run on."""

import functools
import os
import shutil
import socket
import subprocess
import time

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@functools.cache
def docker_answers():
    if not shutil.which("docker"):
        return False
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=15).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def unavailable(reason):
    """Skip a test whose server or browser is missing; in CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def eventually(check, timeout_s=60, what=None):
    """Wait until `check` returns something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still waiting after {timeout_s} s for {what or check}")
        time.sleep(0.05)
    return result


def becomes(read, wanted):
    """Wait until `read` returns `wanted`. If it never does, the error shows both."""
    seen = []
    eventually(lambda: (seen.clear(), seen.append(read())) and seen == [wanted], 60, {"wanted": wanted, "saw": seen})
