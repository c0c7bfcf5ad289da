"""SIGTERM to a process that runs the elector."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.leases import holder_of, lease_rule
from tests.support.waiting import eventually
from truready.envtest.processes import Child

PROGRAM = """
import asyncio, multiprocessing, signal, sys, threading, time
from truready_controller import Elector

def make(name="lock"):
    periods = {"lease_duration": 6, "renew_deadline": 4, "retry_period": 0.5}
    return Elector(name, namespace=sys.argv[1], identity="a", **periods)

def work(stop):
    sys.stdout.write("working ")  # print makes two writes, and another thread can come between
    stop.wait()
    print("stopped")

async def work_async():
    print("working")
    try:
        await asyncio.Future()
    finally:
        print("stopped")
"""
STYLES = {
    "run": "make().run(work); print('returned')",
    "run_async": "asyncio.run(make().run_async(work_async)); print('returned')",
    "thread": "threading.Thread(target=make().run, args=[work]).start(); time.sleep(600)",
}


class Program(Child):
    def says(self, word):
        eventually(lambda: word in self.said(), timeout=60)

    def said(self):
        return self.log.read_text().split()

    def terminate(self):
        """Return the status as a container would have it."""
        pid = self.process.pid
        if "unshare" in self.process.args:
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
            assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
        os.kill(pid, signal.SIGTERM)
        status = self.process.wait(30)
        return status if status >= 0 else 128 - status


@pytest.fixture
def start(space, kubeconfig, tmp_path, stack):
    space.grant("app", lease_rule("get", "watch", "create", "update"))

    def start(source, pid_1=False):
        unshare = ("unshare", "--user", "--pid", "--fork", "--kill-child") if pid_1 else ()
        command = (*unshare, sys.executable, "-uc", PROGRAM + source, space.name)
        program = Program(tmp_path / "log", *command, env={"KUBECONFIG": kubeconfig})
        stack.enter_context(program).says("working")
        return program

    return start


@pytest.mark.parametrize("pid_1", [True, False], ids=["pid 1", "any pid"])
@pytest.mark.parametrize("style", STYLES)
def test_it_stops_the_work_releases_and_ends_the_process(space, start, style, pid_1):
    program = start(STYLES[style], pid_1)
    assert holder_of(space) == "a"
    assert program.terminate() == 143
    assert program.said() == ["working", "stopped"]
    assert holder_of(space) == ""


def test_the_process_ends_after_its_last_elector(space, start):
    program = start("""
def slow(stop):
    sys.stdout.write("slow ")
    stop.wait()
    time.sleep(1)
threading.Thread(target=make().run, args=[slow]).start()
make("other").run(work)
""")
    program.says("slow")
    assert program.terminate() == 143
    assert holder_of(space) == space.get("Lease", "other")["spec"].get("holderIdentity", "") == ""


def test_work_that_will_not_stop_is_ended_and_keeps_the_lease(space, start):
    program = start("make().run(lambda stop: (print('working'), time.sleep(600)))", pid_1=True)
    assert program.terminate() == 143
    assert holder_of(space) == "a"


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_program_keeps_its_own_handler(space, start, when):
    program = start(f"""
def handler(*arguments):
    if callable(previous):
        previous(*arguments)
    elector.stop()
if "{when}" == "after": elector = make()
previous = signal.signal(signal.SIGTERM, handler)
if "{when}" == "before": elector = make()
elector.run(work)
print(signal.getsignal(signal.SIGTERM) is handler)
""")
    assert program.terminate() == 0
    assert program.said() == ["working", "stopped", "True"]
    assert holder_of(space) == ""


def test_the_default_is_back_in_a_forked_child_and_after_the_run(start):
    program = start("""
def show():
    print(signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
def fork(stop):
    print("working")
    child = multiprocessing.get_context("fork").Process(target=show)
    child.start()
    child.join()
    show()
import warnings; warnings.simplefilter("ignore")
make().run(fork)
show()
""")
    assert program.process.wait(30) == 0
    assert program.said() == ["working", "True", "False", "True"]
