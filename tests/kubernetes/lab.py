"""A real two-node cluster, with a real daemon on each node and the driver installed as the guide says.

node1 has the two fake NVIDIA cards, with a budget of 512 MiB each. node2 has PoCL, with 256 MiB.
"""

import json
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLUSTER = Path(__file__).resolve().with_name("cluster")
DEPLOY = CLUSTER.parents[2] / "deploy" / "kubernetes"
NODES = ("node1", "node2")
FAKE_UUIDS = ("a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1")
LIBRARIES = f"/usr/lib/{os.uname().machine}-linux-gnu"
MIB = 1 << 20
DEADLINE_SECONDS = 150  # only there to end a test that has failed


def eventually(what, find):
    """Polls until find() gives something."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := find()):
        if time.monotonic() > deadline:
            raise AssertionError(f"never saw {what}")
        time.sleep(0.2)
    return found


def output_of(*command, text=None, check=True, environment=None):
    done = subprocess.run(command, input=text or "", text=True, capture_output=True, env=environment)
    if check and done.returncode != 0:
        raise AssertionError(f"{command} exited with {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout + ("" if check else done.stderr)


def request(memory, card=0, name="gpu"):
    """A claim's request for a fake card by its index, or for any device of a type: "gpu" or "cpu"."""
    attributes = 'device.attributes["gpubudget"]'
    name_and_value = ("type", card) if isinstance(card, str) else ("uuid", FAKE_UUIDS[card])
    wanted = '{}.{} == "{}"'.format(attributes, *name_and_value)
    exactly = {"deviceClassName": "gpubudget", "selectors": [{"cel": {"expression": wanted}}]}
    if memory:
        exactly["capacity"] = {"requests": {"memory": memory}}
    return {"name": name, "exactly": exactly}


def claim_template(name, requests, parameters=None):
    devices = {"requests": requests}
    if parameters:
        devices["config"] = [{"opaque": {"driver": "gpubudget", "parameters": parameters}}]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": name},
        "spec": {"spec": {"devices": devices}},
    }


class Pod:
    """A pod whose one process is a test guest, which takes commands through a pair of pipes."""

    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.pipes = Path(tempfile.mkdtemp(dir=lab.directory))
        self.pipes.chmod(0o755)
        for pipe in ("in", "out"):
            os.mkfifo(self.pipes / pipe)
            (self.pipes / pipe).chmod(0o666)
        self.commands = open(self.pipes / "in", "r+b", buffering=0)
        self.answers = open(self.pipes / "out", "r+b", buffering=0)

    def manifest(self, templates, program="/bin/test-cuda-guest", volumes=(), spec=(), **container):
        paths = {"/pipes": str(self.pipes)} | dict(volumes)
        claims = [
            {"name": f"claim{i}", "resourceClaimTemplateName": each} for i, each in enumerate(templates)
        ]
        defaults = {
            "name": "main",
            "image": "localhost/guest:test",
            "imagePullPolicy": "Never",
            "command": ["/bin/sh", "-c", f"trap exit TERM; {program} </pipes/in >/pipes/out & wait"],
            "resources": {"claims": [{"name": claim["name"]} for claim in claims]},
            "volumeMounts": [
                {"name": f"volume{i}", "mountPath": path, "readOnly": path != "/gpu-use"}
                for i, path in enumerate(paths)
            ],
        }
        usual = {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "resourceClaims": claims,
            "containers": [defaults | container],
            "volumes": [
                {"name": f"volume{i}", "hostPath": {"path": path}} for i, path in enumerate(paths.values())
            ],
        }
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": self.name},
            "spec": usual | dict(spec),
        }

    def ask(self, command):
        """Waits for the pod to start, if it has not."""
        self.commands.write(f"{command}\n".encode())
        if not select.select([self.answers], [], [], DEADLINE_SECONDS)[0]:
            raise AssertionError(
                f"{self.name} did not answer:\n{self.lab.kubectl('describe', 'pod', self.name)}"
            )
        return self.answers.readline().decode().strip()

    def status(self):
        return self.lab.get("pod", self.name)["status"]

    def await_running(self):
        eventually(f"{self.name} running", lambda: self.status()["phase"] == "Running")

    def log(self):
        self.await_running()
        return self.lab.kubectl("logs", self.name)

    def events(self):
        events = self.lab.get("events", "--field-selector", f"involvedObject.name={self.name}")["items"]
        return "\n".join(event["message"] for event in events)

    def execute(self, *command, text):
        """What a command prints that `kubectl exec` starts in the pod."""
        self.await_running()
        return self.lab.kubectl("exec", "--stdin", self.name, "--", *command, text=text, check=False)

    def delete(self):
        self.lab.kubectl("delete", "pod", self.name, "--wait=false")

    def close(self):
        self.commands.close()
        self.answers.close()


class Lab:
    def __init__(self, programs, libraries):
        if (code := subprocess.run([CLUSTER, "check"]).returncode) != 0:
            sys.exit(code)
        self.programs, self.libraries = Path(programs).resolve(), Path(libraries).resolve()
        self.directory = Path(tempfile.mkdtemp(prefix="gpubudget-cluster-"))
        self.state = self.directory / "cluster"
        self.trouble = self.directory / "trouble"  # see tests/fakes/gpus.hpp
        self.gpu_use = self.directory / "gpu-use"  # see tests/fakes/gpu_use.hpp
        self.gpu_use.mkdir()
        self.daemons = {}
        self.pods = []
        # It brings the cluster down when this process ends, even if that is killed with all its children.
        self.janitor = subprocess.Popen(
            [
                "setsid",
                "--fork",
                "sh",
                "-c",
                'cat; "$0" down "$1" && rm -rf "$2"',
                CLUSTER,
                self.state,
                self.directory,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.janitor.communicate()
        for daemon in self.daemons.values():
            daemon.wait()

    def install(self):
        archive = self.directory / "driver.tar"
        with subprocess.Popen([DEPLOY / "build-image", self.libraries / "gpubudget", archive]) as builder:
            subprocess.run([CLUSTER, "up", self.state], check=True)
        assert builder.returncode == 0
        for node in NODES:
            self.start_daemon(node)
            self.run("ctr", "--namespace", "k8s.io", "images", "import", archive, node=node)
        self.kubectl("apply", "--filename", DEPLOY / "gpubudget.yaml")
        self.import_guest_images()
        self.write_nvidia_cdi_spec()
        self.await_offer()

    def import_guest_images(self):
        """Images that know nothing of gpubudget: BusyBox, glibc and the test guests."""
        root = self.directory / "guest"
        shutil.copytree(self.state / "busybox", root, symlinks=True)
        (root / "lib").mkdir()
        (root / "tmp").mkdir()
        for program in ("test-cuda-guest", "test-guest"):
            shutil.copy(self.programs / program, root / "bin")
        for library in ("libtest-guest-plugin.so", "libtest-interposer.so"):
            shutil.copy(self.libraries / library, root / "lib")
        needed = re.findall(r"\s(/(?:usr/)?lib\S+)", output_of("ldd", self.programs / "test-guest"))
        for path in [*needed, f"{LIBRARIES}/libpthread.so.0", f"{LIBRARIES}/libdl.so.2"]:
            copy = root / path.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        output_of(CLUSTER, "image", self.state, "localhost/guest:test", root)
        preload = '"Env": ["LD_PRELOAD=/lib/libtest-interposer.so"]'
        output_of(CLUSTER, "image", self.state, "localhost/preloading:test", root, preload)

    def write_nvidia_cdi_spec(self):
        """As NVIDIA's container toolkit does: a pod gets the driver's libraries only by naming a card."""
        mounts = [
            {"hostPath": str(path), "containerPath": f"{LIBRARIES}/{path.name}", "options": ["bind", "ro"]}
            for path in (
                self.libraries / "fakes/cuda/libcuda.so.1",
                self.libraries / "fakes/libnvidia-ml.so.1",
            )
        ]
        devices = [{"name": f"GPU-{uuid}", "containerEdits": {"mounts": mounts}} for uuid in FAKE_UUIDS]
        spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}
        self.on_node("node1", "/run/cdi/nvidia.json").write_text(json.dumps(spec))

    def on_node(self, node, path):
        """Where this process finds a file of the node's /run or /var/lib."""
        return self.state / node / path.lstrip("/")

    def run(self, *command, node="", **options):
        return output_of(CLUSTER, "run", self.state, *command, environment=self.environment(node), **options)

    @staticmethod
    def environment(node):
        inherited = {
            name: value for name, value in os.environ.items() if not re.match("(?i)gpubudget_|.*_proxy", name)
        }
        return inherited | {"NODE": node}

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def create(self, *objects):
        self.kubectl(
            "create", "--filename=-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def new_pod(self, name):
        self.pods.append(Pod(self, name))
        return self.pods[-1]

    def start_pod(self, name, *requests, parameters=None, **options):
        pod = self.new_pod(name)
        self.create(claim_template(name, requests, parameters), pod.manifest([name], **options))
        return pod

    def start_daemon(self, node, *more_options):
        environment = self.environment(node) | {"POCL_CACHE_DIR": str(self.programs.parent / "pocl-cache")}
        options = ["--budget", "256M", "--device", "0"]
        if node == "node1":
            vendors = self.directory / "vendors"
            vendors.mkdir(exist_ok=True)
            (vendors / "fake.icd").write_text(f"{self.libraries}/fakes/libfake-opencl.so\n")
            environment |= {
                "OCL_ICD_VENDORS": f"{vendors}/",
                "LD_LIBRARY_PATH": f"{self.libraries}/fakes/cuda:{self.libraries}/fakes",
                "FAKE_GPU_TROUBLE": str(self.trouble),
                "FAKE_GPU_USE": str(self.gpu_use),
            }
            options = ["--budget", "512M"]
        daemon = [
            self.programs / "gpubudgetd",
            *options,
            *more_options,
            "--context-idle",
            "0",
            "--metrics",
            "127.0.0.1:9400",
        ]
        with open(self.state / "log" / f"{node}-gpubudgetd", "a") as log:
            self.daemons[node] = subprocess.Popen(
                [
                    CLUSTER,
                    "run",
                    self.state,
                    "sh",
                    "-c",
                    'echo $$ >/run/gpubudgetd.pid; exec "$@"',
                    "sh",
                    *daemon,
                ],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(
            f"the daemon of {node}", lambda: '"devices"' in self.cli(node, "status", "--json", check=False)
        )

    def kill_daemon(self, node):
        self.run("sh", "-c", 'kill -KILL "$(cat /run/gpubudgetd.pid)"', node=node)
        self.daemons.pop(node).wait()

    def kubelet(self, node, action):
        output_of(CLUSTER, "kubelet", self.state, node, action)

    def cli(self, node, *arguments, **options):
        return self.run(self.programs / "gpubudget", *arguments, node=node, **options)

    def status(self, node="node1"):
        return json.loads(self.cli(node, "status", "--json"))

    def jobs(self, node="node1"):
        """The limit and the use of each job, in MiB, by its name and device."""
        return {
            (job["name"], job["device"]): (int(job["limit_bytes"]) // MIB, int(job["used_bytes"]) // MIB)
            for job in self.status(node)["jobs"]
            if int(job.get("limit_bytes") or 0) > 0
        }

    def offer(self):
        """The memory of each device in the ResourceSlices, by node."""
        return {
            each["spec"]["nodeName"]: [
                device["capacity"]["memory"]["value"]
                for device in each["spec"].get("devices") or []
                if device["name"].startswith("gpu-")
            ]
            for each in self.get("resourceslices")["items"]
        }

    def await_offer(self, node1=("512Mi", "512Mi")):
        wanted = {"node1": list(node1), "node2": ["256Mi"]}
        eventually(f"the offer {wanted}", lambda: self.offer() == wanted)

    def leftovers(self):
        """Whatever still holds memory or stands for a claim, anywhere."""
        found = []
        for node in NODES:
            status = self.status(node)
            found += status["jobs"] + status["waiters"]
            found += [
                each for each in status["devices"] if int(each["used_bytes"]) + int(each["reserved_bytes"])
            ]
            found += self.on_node(node, "/run/cdi").glob("gpubudget*")
            found += self.on_node(node, "/var/lib/gpubudget-kubernetes/jobs").iterdir()
        return found or self.get("resourceclaims")["items"]

    def delete_pods(self):
        """Fails unless the books then go to zero."""
        self.kubectl("delete", "pods,resourceclaimtemplates", "--all", "--wait=false")
        while self.pods:
            self.pods.pop().close()
        eventually("the books at zero", lambda: not self.leftovers())

    def logs(self):
        """The last lines of each program of ours, to explain a failure."""
        paths = [*self.state.glob("log/*-gpubudgetd"), *self.state.glob("*/var/log/pods/gpubudget_*/*/*.log")]
        return "".join(f"== {path}\n" + "".join(path.read_text().splitlines(True)[-15:]) for path in paths)
