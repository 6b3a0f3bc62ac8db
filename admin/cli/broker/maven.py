"""Java programs, fetched with Maven into the user's cache folder."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

_FETCH_S = 900
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>holdback</groupId><artifactId>fetch</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


class MissingTool(Exception):
    """Java or Maven is not installed."""


class FetchFailed(Exception):
    """Maven could not get the artifacts."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "holdback"


def java() -> str:
    home = os.environ.get("JAVA_HOME")
    found = (home and shutil.which("java", path=Path(home) / "bin")) or shutil.which("java")
    if not found:
        raise MissingTool("Java is not installed: install version 17 or later")
    return found


def fetch_artifacts(name: str, artifacts: Sequence[str]) -> Path:
    """A folder with the jars of each `group:artifact:version` and of all that they need. Fetched only once."""
    digest = hashlib.sha256(" ".join(artifacts).encode()).hexdigest()[:10]
    folder = cache_folder() / f"{name}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir():
        # Two runs of Maven at once can damage its local repository.
        with (folder.parent / "maven.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                _fetch(name, artifacts, folder)
    return folder


def _fetch(name: str, artifacts: Sequence[str], folder: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise MissingTool(f"Maven is not installed, and {name} is fetched with it: install Maven and Java 17 or later")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        dependencies = "".join(_DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts)
        Path(scratch, "pom.xml").write_text(_POM.format(dependencies))
        command = [maven, "--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        try:
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=_FETCH_S)
        except subprocess.TimeoutExpired:
            raise FetchFailed(f"Maven did not fetch {name} within {_FETCH_S} s: check the network") from None
        if done.returncode:
            raise FetchFailed(f"Maven could not fetch {name}:\n{(done.stdout + done.stderr)[:2000]}")
        Path(scratch, "jars").rename(folder)
