"""Starts Slurm jobs and reads the daemons' books, inside the cluster that `cluster` starts."""

import json
import os
import select
import subprocess
import tempfile
import time
from pathlib import Path

MIB = 1 << 20
NODES = ("node1", "node2")
CLUSTER = Path(os.environ["CLUSTER"])
PLUGSTACK = Path("/etc/slurm/plugstack.conf")
USER = "nobody"
AS_USER = {"user": USER, "group": "nogroup", "extra_groups": []}
PATIENCE_SECONDS = 90  # only there to end a test that has failed


def attempt(*command, **options):
    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(command, text=True, capture_output=True, timeout=PATIENCE_SECONDS, check=False, **options)


def run(*command, **options):
    outcome = attempt(*command, **options)
    if outcome.returncode != 0:
        raise AssertionError(f"{command}: status {outcome.returncode}\n{outcome.stdout}{outcome.stderr}")
    return outcome.stdout.strip()


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"never came true: {what}")
        time.sleep(0.05)
    return result


def report(node, *command):
    return json.loads(run("on", node, "gpubudget", *command, "--json"))


def is_empty(node):
    status = report(node, "status")
    held = sum(int(device["used_bytes"]) + int(device["reserved_bytes"]) for device in status["devices"])
    return held == 0 and not status["jobs"] and not status["waiters"]


def wait_for_empty_books():
    wait_until(lambda: not run("squeue", "--noheader"), "Slurm's queue is empty")
    wait_until(lambda: all(map(is_empty, NODES)), "the books are at zero")


class Program:
    """A program that answers each line of its input with one of output."""

    def __init__(self, *command, **options):
        self.log = tempfile.TemporaryFile("a+")
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log,
                                        bufsize=0, **options)

    def say(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    def hear(self):
        is_readable = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]
        if is_readable and (line := self.process.stdout.readline()):
            return line.decode().strip()
        raise AssertionError(f"no answer from {self.process.args}\n{self.errors()}")

    def ask(self, line):
        self.say(line)
        return self.hear()

    def errors(self):
        self.log.seek(0)
        return self.log.read()

    def finish(self):
        """Closes its input, and returns its exit code."""
        self.process.stdin.close()
        return self.process.wait(PATIENCE_SECONDS)

    def close(self):
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self.log):
            stream.close()
