"""A daemon of one's own on the first GPU, and programs that talk line by line.

$GPUBUDGET_BIN is the folder of the built programs; it defaults to build/bin.
"""

import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = Path(os.environ.get("GPUBUDGET_BIN", HERE.parents[1] / "build/bin")).resolve()
MIB = 1 << 20
GIB = 1 << 30


def workload(*words):
    return [sys.executable, str(HERE / "workloads.py"), *words]


def wait_until(condition):
    """Polls. The deadline is only there to end a run that has failed."""
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.02)


class Program:
    def __init__(self, command, environment):
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def say(self, line):
        print(line, file=self.process.stdin, flush=True)

    def hear(self):
        line = self.process.stdout.readline()
        if not line:
            raise EOFError(f"{self.process.args} ended with {self.process.wait()}")
        return line.strip()

    def has_spoken(self):
        return bool(select.select([self.process.stdout], [], [], 0)[0])

    def ask(self, line):
        self.say(line)
        return self.hear()

    def finish(self):
        self.process.stdin.close()
        self.process.stdout.close()
        return self.process.wait()


class Rig(contextlib.ExitStack):
    def __init__(self, budget, *options):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "GPUBUDGET_SOCKET": str(self.folder / "socket")}
        self.options = ["--budget", budget, *options]
        self.start_daemon()
        self.device = self.status()["devices"][0]
        if self.device["uuid"]:
            self.environment["CUDA_VISIBLE_DEVICES"] = "GPU-" + self.device["uuid"]

    def start_daemon(self):
        log = self.folder / "log"
        with log.open("w") as errors:
            command = [BIN / "gpubudgetd", "--device", "0", *self.options]
            self.daemon = subprocess.Popen(command, env=self.environment, stderr=errors)
        self.callback(self.daemon.wait)
        self.callback(self.daemon.terminate)
        wait_until(lambda: "listening on" in log.read_text() or self.daemon.poll() is not None)

    def command(self, *words):
        return subprocess.check_output([BIN / "gpubudget", *words], env=self.environment)

    def status(self):
        return json.loads(self.command("status", "--json"))

    def job(self, name):
        return next(job for job in self.status()["jobs"] if job["name"] == name)

    def steer(self, verb, name):
        self.command(verb, str(self.job(name)["id"]))

    def refusals(self):
        return json.loads(self.command("refusals", "--json"))["refusals"]

    def bare(self, command, **environment):
        program = Program(command, {**self.environment, **environment})
        self.enter_context(program.process)
        self.callback(program.process.terminate)
        return program

    def governed(self, options, command, **environment):
        return self.bare([BIN / "gpubudget", "run", *options, "--", *command], **environment)
