"""Ctrl-C at the worst moments of a real `holdback sync`."""

import subprocess
import sys

import pytest

from tests.support.cron import people
from tests.support.workers import environment

# Calls the signal's handler as Python would, at the first such moment in a function that runs under the caller.
PROGRAM = """
import signal, sys, traceback
from holdback.admin.cli.main import main

caller, function, moment, disposition, *arguments = sys.argv[1:]

def watch(frame, event, _):
    if event == moment and frame.f_code.co_qualname == function:
        if any(each.f_code.co_qualname == caller for each, _ in traceback.walk_stack(frame)):
            sys.setprofile(None)
            print("Ctrl-C", flush=True)
            if callable(handler := signal.getsignal(signal.SIGINT)):
                handler(signal.SIGINT, frame)

signal.signal(signal.SIGINT, getattr(signal, disposition))
sys.setprofile(watch)
main(arguments)
"""


def interrupt(cron, *moment, disposition="default_int_handler"):
    cron.export(people(20))
    command = [sys.executable, "-c", PROGRAM, *moment, disposition, "sync", "staff", "--config", cron.config]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment())


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param(("Feed.subscribe", "Thread.start", "call"), id="a thread is about to start"),
        pytest.param(("Log.commit", "Condition.__enter__", "c_return"), id="a task's lock was just taken"),
        pytest.param(("Feed.subscribe", "Condition.__exit__", "call"), id="a lock is about to be released"),
        pytest.param(("Thread.start", "Condition._release_save", "c_return"), id="a wait has just released its lock"),
        pytest.param(("sync", "_get_module_lock.<locals>.cb", "call"), id="an object is being freed"),
    ],
)
def test_the_run_ends_quietly_and_the_next_is_clean(cron, moment):
    done = interrupt(cron, *moment)
    assert (done.returncode, done.stdout.splitlines()[0], done.stderr) == (130, "Ctrl-C", "")
    cron.pass_days(20)
    assert (cron.day(people(20))["code"], len(cron.database.live())) == (0, 20)


def test_a_background_job_goes_on_ignoring_it(cron):
    done = interrupt(cron, "Feed.subscribe", "Thread.start", "call", disposition="SIG_IGN")
    assert (done.stdout.splitlines()[0], len(cron.database.live())) == ("Ctrl-C", 20)
