#!/usr/bin/python3
"""Holds deploy/monitoring against promtool, and against a real Prometheus that scrapes two real daemons.

Usage: prometheus_test.py PROGRAM_DIRECTORY FAKE_DRIVER_DIRECTORY
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path

PROGRAMS, FAKES = (Path(argument).resolve() for argument in sys.argv[1:3])
MONITORING = Path(__file__).resolve().parents[2] / "deploy" / "monitoring"
MIB = 1 << 20


def eventually(what, find):
    """Polls until find() gives something. The deadline is only there to end a test that has failed."""
    deadline = time.monotonic() + 60
    while not (found := find()):
        if time.monotonic() > deadline:
            raise AssertionError(f"never saw {what}")
        time.sleep(0.05)
    return found


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def promtool(*arguments, text=None):
    subprocess.run(["promtool", *arguments], input=text, text=True, cwd=MONITORING, check=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Monitoring(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(tempfile.mkdtemp(prefix="gpubudget-test-"))
        self.addCleanup(shutil.rmtree, self.scratch)

    def write(self, name, text):
        path = self.scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def start(self, command, ready, environment=None):
        """Returns the match of `ready` in its output. The process ends with the test."""
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as log:
            process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log)
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)

        def find():
            self.assertIsNone(process.poll(), Path(log.name).read_text())
            return re.search(ready, Path(log.name).read_text())

        return eventually(ready, find)

    def start_machine(self, name):
        """Two fake GPUs, with a stranger, a reservation and a wait that timed out. Returns HOST:PORT."""
        environment = {
            "PATH": os.environ["PATH"],
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
            "GPUBUDGET_SOCKET": self.scratch / name / "socket",
            "OCL_ICD_VENDORS": self.write(f"{name}/fake.icd", f"{FAKES}/libfake-opencl.so\n").parent,
            "LD_LIBRARY_PATH": FAKES,
            "FAKE_NVML_USE": self.write(f"{name}/use", f"{os.getpid()} 100"),
        }
        config = self.write(
            f"{name}/config.toml",
            'metrics = "127.0.0.1:0"\nbudget = "1G"\ncontext_idle = 0\n[defaults.user]\nlimit = "90%"\n',
        )
        daemon = [PROGRAMS / "gpubudgetd", "--config", config]
        address = self.start(daemon, r"(?s)http://(\S+)/metrics.*listening on", environment)[1]
        reserve = [PROGRAMS / "gpubudget", "run", "--device", "0", "--reserve", "600M"]
        self.start([*reserve, "--", "sh", "-c", "echo running; exec cat"], "running", environment)
        refused = subprocess.run([*reserve, "--wait=200ms", "--", "true"], env=environment, capture_output=True)
        self.assertEqual(refused.returncode, 75, refused.stderr)
        return address

    def start_prometheus(self, targets):
        """With the sample configuration and the alerts. Returns the URL of its API."""
        sample = (MONITORING / "prometheus.yml").read_text()
        config = sample.replace('["127.0.0.1:9479"]', json.dumps(targets)).replace("15s", "1s")
        shutil.copy(MONITORING / "alerts.yml", self.scratch)
        address = f"127.0.0.1:{free_port()}"
        command = [
            "prometheus",
            f"--config.file={self.write('prometheus.yml', config)}",
            f"--storage.tsdb.path={self.scratch / 'data'}",
            f"--web.listen-address={address}",
        ]
        self.start(command, "Server is ready")
        return f"http://{address}/api/v1"

    def test_promtool_accepts_the_configuration_and_the_alerts_pass_their_tests(self):
        promtool("check", "config", "prometheus.yml")
        promtool("check", "rules", "alerts.yml")
        promtool("test", "rules", "alerts_test.yml")

    def test_the_page_is_well_formed_and_has_the_metrics_that_the_docs_and_alerts_name(self):
        page = get(f"http://{self.start_machine('a')}/metrics")
        promtool("check", "metrics", text=page)
        served = set(re.findall(r"# TYPE (\w+)", page))
        names = re.compile(r"\b(?:gpubudget|process)_\w+")
        self.assertLessEqual(set(names.findall((MONITORING / "alerts.yml").read_text())), served)
        self.assertEqual(set(names.findall((MONITORING / "../../docs/monitoring.md").read_text())), served)

    def test_every_dashboard_query_finds_data_from_several_machines(self):
        api = self.start_prometheus([self.start_machine("a"), self.start_machine("b")])

        def query(expression):
            expression = expression.replace("$instance", ".+").replace("$__rate_interval", "1m")
            answer = json.loads(get(f"{api}/query?" + urllib.parse.urlencode({"query": expression})))
            return answer["data"]["result"]

        for expression in (
            'sum(up{job="gpubudget"}) == 2',
            f"sum(gpubudget_user_reserved_bytes) == {2 * 600 * MIB}",
            'sum(gpubudget_refusals_total{reason="timed_out"}) == 2',
            "sum(gpubudget_wait_seconds_count) == 2",
        ):
            eventually(expression, lambda: query(expression))
        for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                eventually(target["expr"], lambda: query(target["expr"]))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
