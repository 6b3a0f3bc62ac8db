"""The manual's pages, and a reader who types what they show."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.deploy import ROOT
from tests.support.local import eventually
from tests.support.workers import environment

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [text for kind, text in FENCED.findall((ROOT / "docs" / page).read_text()) if kind == language]


def transcript(page):
    """Each command of the page's console blocks, with the output that is shown for it."""
    steps = (step for block in blocks(page, "console") for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:])
    return [tuple(step.split("\n", 1)) for step in steps]


def shows(shown, printed):
    """Spacing aside, and with `…` for anything."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("…"))
    return re.fullmatch(pattern, " ".join(printed.split())) is not None


class Reader(contextlib.ExitStack):
    """Works in a copy of some examples. `local` maps the pages' addresses and names to those of the test."""

    def __init__(self, folder, examples, local, **variables):
        super().__init__()
        self.folder, self._local = folder, local
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._env = environment(PATH=path, XDG_STATE_HOME=str(folder), NO_PROXY="127.0.0.1", **variables)
        for example in examples:
            shutil.copytree(ROOT / "examples" / example, folder, dirs_exist_ok=True)
        for file in folder.glob("*.py"):
            file.write_text(self._localised(file.read_text()))

    def type(self, command, shown):
        """A command whose output is shown only looks, so it is typed again until the worker has caught up."""
        printed = []

        def as_shown():
            shell = ["bash", "-c", self._localised(command)]
            done = subprocess.run(shell, cwd=self.folder, env=self._env, capture_output=True, text=True, timeout=120)
            printed[:] = [done.stdout + done.stderr]
            assert shown or done.returncode == 0, printed[0]
            return not shown or (done.returncode == 0 and shows(shown, done.stdout))

        eventually(as_shown, 120, [command, printed])

    def start(self, command):
        """Run a command in another terminal. Returns a function that gives what it has printed.

        Later commands find its process id in `$WORKER`.
        """
        output = self.folder / f"terminal-{len(list(self.folder.glob('terminal-*')))}"
        with output.open("w") as file:
            shell = ["bash", "-c", f"exec {self._localised(command)}"]
            process = subprocess.Popen(shell, cwd=self.folder, env=self._env, stdout=file, stderr=file)
        self._env["WORKER"] = str(process.pid)
        self.callback(process.wait)
        self.callback(process.send_signal, signal.SIGKILL)

        def printed():
            assert process.poll() is None, output.read_text()
            return output.read_text()

        return printed

    def _localised(self, text):
        for old, new in self._local.items():
            text = text.replace(old, new)
        return text
