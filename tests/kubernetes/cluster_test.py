#!/usr/bin/python3 -B
"""The driver on a real cluster. Every test ends by deleting its pods, and fails unless the books go to zero.

Usage: cluster_test.py PROGRAM_DIRECTORY LIBRARY_DIRECTORY [TEST]...
"""

import json
import re
import sys
import unittest

from lab import DEPLOY, FAKE_UUIDS, MIB, Lab, claim_template, eventually, request

REFUSED = "error: status 2"  # CUDA_ERROR_OUT_OF_MEMORY
# Under a claim of 100 MiB, the second allocation is one too many.
TWO_ALLOCATIONS = "primary c\nalloc a 60M\nalloc b 60M\n"
SECOND_IS_REFUSED = f"ok\nok\n{REFUSED}\n"


class Kubernetes(unittest.TestCase):
    def tearDown(self):
        lab.delete_pods()

    def hold(self, pod, size, card=0):
        self.assertEqual(pod.ask(f"primary context {card}"), "ok")
        self.assertEqual(pod.ask(f"alloc held {size}"), "ok")

    def assert_logs(self, pod, text):
        eventually(f"{text!r} in the log of {pod.name}", lambda: text in pod.log())

    def assert_fails_to_start(self, pod, reason):
        eventually(f"{reason!r} among the events of {pod.name}", lambda: reason in pod.events())
        self.assertNotEqual(pod.status()["phase"], "Running")

    def test_two_pods_share_a_card_a_greedy_one_is_refused_and_a_third_waits_for_room(self):
        greedy = lab.start_pod("greedy", request("200Mi"))
        modest = lab.start_pod("modest", request("312Mi"))
        self.hold(greedy, "150M")
        self.hold(modest, "100M")
        self.assertEqual(greedy.ask("sizes"), "200 200 50")
        self.assertEqual(modest.ask("sizes"), "312 312 212")

        self.assertEqual(greedy.ask("alloc more 52M"), REFUSED)
        self.assert_logs(greedy, "cannot allocate 52.0 MiB")
        self.assertIn("limit 200.0 MiB, available 50.0 MiB", greedy.log())
        self.assertEqual(greedy.ask("alloc more 50M"), "ok")
        self.assertEqual(modest.ask("alloc more 212M"), "ok")
        self.assertEqual(modest.log(), "")
        self.assertEqual(lab.jobs(), {("default/greedy", 0): (200, 200), ("default/modest", 0): (312, 312)})
        metrics = lab.run(
            lab.state / "busybox/bin/wget", "-qO-", "http://127.0.0.1:9400/metrics", node="node1"
        )
        self.assertRegex(
            metrics, f'cluster_job_used_bytes{{.*namespace="default",pod="modest".*}} {312 * MIB}\n'
        )

        third = lab.start_pod("third", request("200Mi"))
        eventually("no room for the third", lambda: "cannot allocate all claims" in third.events())
        self.assertEqual(third.status()["phase"], "Pending")
        greedy.delete()
        self.hold(third, "200M")
        self.assertEqual(lab.jobs(), {("default/third", 0): (200, 200), ("default/modest", 0): (312, 312)})
        eventually("the pod in the history", lambda: "default/greedy" in lab.cli("node1", "history"))

    def test_a_real_opencl_driver_is_held_to_the_claim(self):
        volumes = {"/usr": "/usr", "/etc/OpenCL": "/etc/OpenCL"}
        environment = [{"name": "POCL_CACHE_DIR", "value": "/tmp"}]
        pod = lab.start_pod(
            "pocl", request("40Mi", "cpu"), program="/bin/test-guest", volumes=volumes, env=environment
        )
        self.assertEqual(pod.ask("buffer 30M"), "ok")
        self.assertEqual(pod.ask("total"), str(40 * MIB))
        self.assertEqual(pod.ask("buffer 20M"), "-4")
        self.assertEqual(lab.jobs("node2"), {("default/pocl", 0): (40, 30)})

    def test_the_limit_holds_whatever_the_user_and_the_environment(self):
        restricted = {
            "runAsUser": 61001,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        pod = lab.start_pod("restricted", request("100Mi"), securityContext=restricted)
        preloading = lab.start_pod("preloading", request("100Mi"), image="localhost/preloading:test")
        self.assertEqual(pod.execute("/bin/id", "-u", text=""), "61001\n")
        for words in (
            [],
            ["-i"],
            ["GPUBUDGET_DISABLE=1"],
            ["GPUBUDGET_SOCKET=/nowhere"],
            ["GPUBUDGET_JOB=another"],
        ):
            with self.subTest(words):
                said = pod.execute("/bin/env", *words, "/bin/test-cuda-guest", text=TWO_ALLOCATIONS)
                self.assertIn(SECOND_IS_REFUSED, re.sub("gpubudget: .*\n", "", said))
        # As nvidia-smi does, this asks NVML before any other library.
        said = pod.execute("/bin/env", "-i", "/bin/test-cuda-guest", text=f"nvml-sizes {FAKE_UUIDS[0]}\n")
        self.assertTrue(said.startswith("100 "), said)
        # The fake cards have no device files to keep a pod from the one that it did not claim.
        self.assertEqual(pod.ask("primary other 1"), "ok")
        self.assertEqual(pod.ask("alloc a 2M"), REFUSED)

        self.hold(preloading, "60M")
        self.assertEqual(preloading.ask("alloc more 60M"), REFUSED)
        maps = preloading.execute("/bin/cat", f"/proc/{preloading.ask('pid')}/maps", text="")
        self.assertIn("libtest-interposer.so", maps)

    def test_a_claim_may_have_several_requests_and_several_containers(self):
        requests = [request("6Mi", 0, "a"), request("69.5Mi", 0, "b"), request(None, 1, "whole")]
        requests[0]["exactly"]["count"] = 5  # more than the node has cards: all five are of one
        pod = lab.new_pod("several")
        manifest = pod.manifest(["several"])
        second = lab.new_pod("second")
        container = second.manifest(["several"])["spec"]["containers"][0] | {"name": "second"}
        container["volumeMounts"][0]["name"] = "second"
        container["resources"]["claims"][0]["request"] = "a"
        manifest["spec"]["containers"].append(container)
        manifest["spec"]["volumes"].append({"name": "second", "hostPath": {"path": str(second.pipes)}})
        lab.create(claim_template("several", requests), manifest)
        self.hold(pod, "60M")
        self.hold(second, "40M")
        self.assertEqual(second.ask("alloc more 2M"), REFUSED)
        self.hold(pod, "512M", card=1)
        self.assertEqual(lab.jobs(), {("default/several", 0): (100, 100), ("default/several", 1): (512, 512)})

    def test_pods_that_do_not_fit_on_one_card_get_one_each(self):
        pods = [lab.start_pod(name, request("400Mi", "gpu")) for name in ("one", "other")]
        for pod in pods:
            self.assertEqual(pod.ask("primary c"), "ok")
        self.assertEqual(sorted(device for _, device in lab.jobs()), [0, 1])
        third = lab.start_pod("third", request("400Mi", "gpu"))
        eventually("no room for the third", lambda: "cannot allocate all claims" in third.events())

    def test_a_container_that_is_restarted_is_in_the_same_job(self):
        pod = lab.start_pod("crashing", request("100Mi"), spec={"restartPolicy": "Always"})
        self.hold(pod, "100M")
        job = lab.status()["jobs"][0]["id"]
        pod.execute("/bin/kill", "1", text="")
        eventually("a restart", lambda: pod.status()["containerStatuses"][0]["restartCount"] > 0)
        self.hold(pod, "100M")
        self.assertEqual(pod.ask("alloc more 2M"), REFUSED)
        self.assertEqual(lab.status()["holders"][0]["job"], job)

    def test_admin_access_gives_the_card_and_no_job(self):
        lab.kubectl("label", "namespace", "default", "resource.kubernetes.io/admin-access=true")
        access = request(None)
        access["exactly"]["adminAccess"] = True
        monitor = lab.start_pod("monitor", access)
        self.assertEqual(monitor.ask("primary c"), "ok")
        self.assertEqual(monitor.ask("sizes"), "4096 4096 4096")
        self.assertEqual(lab.status()["jobs"], [])

    def test_only_a_parkable_pod_is_parked_for_a_job_of_the_node(self):
        lab.kill_daemon("node1")
        lab.start_daemon("node1", "--park", "1G", "--park-idle", "1s")
        self.addCleanup(lambda: (lab.kill_daemon("node1"), lab.start_daemon("node1"), lab.await_offer()))
        # The fake NVML learns of a process from a file that has its pid as the node knows it.
        seen_by_nvml = {
            "spec": {"hostPID": True},
            "volumes": {"/gpu-use": str(lab.gpu_use)},
            "env": [{"name": "FAKE_GPU_USE", "value": "/gpu-use"}],
        }
        willing = lab.start_pod("willing", request("256Mi"), parameters={"parkable": True}, **seen_by_nvml)
        unwilling = lab.start_pod("unwilling", request("256Mi"), **seen_by_nvml)
        for pod in (willing, unwilling):
            self.hold(pod, "100M")
            self.assertEqual(pod.ask("fill held"), "ok")
        # Each claim includes its context, so the two fill the card.
        eventually("the contexts", lambda: willing.ask("sizes") == unwilling.ask("sizes") == "256 256 140")

        lab.cli("node1", "run", "--device", "0", "--reserve", "200M", "--wait=2m", "--", "true")
        jobs = {job["name"]: job for job in lab.status()["jobs"]}
        self.assertEqual(jobs["default/willing"]["state"], "parked")
        self.assertEqual(jobs["default/unwilling"]["unparkable"], "it is a cluster job, and not parkable")
        self.assertEqual(willing.ask("check held"), "ok")

    def test_a_pod_that_cannot_be_governed_does_not_start(self):
        no_glibc = lab.start_pod("no-glibc", request("10Mi"), image="localhost/busybox:test")
        misspelt = lab.start_pod("misspelt", request("10Mi"), parameters={"parkabel": True})
        two_claims = lab.new_pod("two-claims")
        lab.create(claim_template("small", [request("10Mi")]), two_claims.manifest(["small", "small"]))
        self.assert_fails_to_start(no_glibc, "the image needs glibc 2.28 or later, and it has no libc.so.6")
        self.assert_fails_to_start(misspelt, "there is no parameter 'parkabel'")
        self.assert_fails_to_start(two_claims, "a container can have only one claim of gpubudget")

    def test_a_program_is_refused_if_the_daemon_is_away_or_has_lost_its_job(self):
        pod = lab.start_pod("orphan", request("100Mi"))
        pod.await_running()
        holder = lab.start_pod("holding-orphan", request("100Mi"))
        self.hold(holder, "50M")
        lab.kill_daemon("node1")
        try:
            impatient = [
                "/bin/env",
                "GPUBUDGET_RECONNECT=0",
                "GPUBUDGET_NO_DAEMON=quiet",
                "/bin/test-cuda-guest",
            ]
            said = pod.execute(*impatient, text="primary c\nalloc a 2M\n")
            self.assertIn(f"{REFUSED}\n", said)
            self.assertIn("this program's GPU allocations are refused", said)
            lab.await_offer(node1=[])
            lab.on_node("node1", "/run/gpubudget/socket.journal").unlink()
        finally:
            lab.start_daemon("node1")
        self.assertEqual(pod.ask("primary c"), "ok")
        self.assertEqual(pod.ask("alloc a 2M"), REFUSED)
        self.assert_logs(pod, "this container's job has ended, or the daemon has lost it")
        self.assertEqual(holder.ask("alloc more 200M"), REFUSED)
        self.assertIn(f"{REFUSED}\n", holder.execute("/bin/test-cuda-guest", text="primary c\nalloc a 200M\n"))
        lab.await_offer()

    def check_restart(self, name, stop, start):
        """One pod runs through the outage, one is deleted during it, and one gets that one's memory after it."""
        staying = lab.start_pod(f"{name}-staying", request("212Mi"))
        leaving = lab.start_pod(f"{name}-leaving", request("300Mi"))
        self.hold(staying, "100M")
        self.hold(leaving, "300M")
        stop()
        try:
            leaving.delete()
            self.assertEqual(staying.ask("free held"), "ok")
        finally:
            start()
        coming = lab.start_pod(f"{name}-coming", request("300Mi"))
        self.hold(coming, "300M")
        self.assertEqual(staying.ask("alloc held 212M"), "ok")
        self.assertEqual(staying.ask("alloc more 2M"), REFUSED)
        jobs = {(f"default/{staying.name}", 0): (212, 212), (f"default/{coming.name}", 0): (300, 300)}
        self.assertEqual(lab.jobs(), jobs)
        lab.await_offer()

    def test_restarting_the_daemon_loses_nothing(self):
        self.check_restart("daemon", lambda: lab.kill_daemon("node1"), lambda: lab.start_daemon("node1"))

    def test_restarting_the_driver_loses_nothing(self):
        def confine_to(node):
            patch = {"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}}}
            lab.kubectl("patch", "daemonset", "driver", "--namespace=gpubudget", "--patch", json.dumps(patch))

        def stop():
            confine_to("node2")
            socket = lab.on_node("node1", "/var/lib/kubelet/plugins_registry/gpubudget.sock")
            eventually("the driver go", lambda: not socket.exists())

        self.check_restart("driver", stop, lambda: confine_to(None))
        lab.kubectl("rollout", "status", "daemonset/driver", "--namespace=gpubudget")

    def test_restarting_the_kubelet_loses_nothing(self):
        self.check_restart(
            "kubelet", lambda: lab.kubelet("node1", "stop"), lambda: lab.kubelet("node1", "start")
        )

    def test_the_driver_outlasts_the_pods_that_a_taint_evicts(self):
        def drivers():
            pods = lab.get("pods", "--namespace=gpubudget")["items"]
            return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}

        before = drivers()
        self.hold(lab.start_pod("evicted", request("100Mi")), "50M")
        lab.kubectl("taint", "node", "node1", "maintenance:NoExecute")
        try:
            # Only the driver can give the claim back.
            eventually("the books at zero", lambda: not lab.leftovers())
            self.assertEqual(drivers(), before)
        finally:
            lab.kubectl("taint", "node", "node1", "maintenance:NoExecute-")

    def test_a_drained_or_lost_card_is_withdrawn_and_comes_back(self):
        running = lab.start_pod("running", request("100Mi"))
        self.hold(running, "50M")
        lab.cli("node1", "drain", "0")
        try:
            lab.await_offer(node1=["512Mi"])
            waiting = lab.start_pod("waiting", request("100Mi"))
            eventually("no card for the pod", lambda: "cannot allocate all claims" in waiting.events())
            self.assertEqual(running.ask("alloc more 50M"), "ok")
        finally:
            lab.cli("node1", "undrain", "0")
        self.hold(waiting, "100M")

        lab.trouble.write_text("nvml-lost")
        try:
            lab.await_offer(node1=["512Mi"])
        finally:
            lab.trouble.unlink()
        lab.await_offer()

    def test_the_driver_may_write_only_its_own_slice(self):
        bound_to_node1 = ["--bound-object-kind=Node", "--bound-object-name=node1"]
        token = lab.kubectl("create", "token", "driver", "--namespace=gpubudget", *bound_to_node1).strip()

        def create_slice(node, driver):
            spec = {"driver": driver, "nodeName": node, "pool": {"name": node, "resourceSliceCount": 1}}
            header = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice"}
            manifest = header | {"metadata": {"name": f"{driver}-{node}"}, "spec": spec}
            options = [f"--token={token}", "--dry-run=server", "--validate=false", "--filename=-"]
            return lab.kubectl("create", *options, text=json.dumps(manifest), check=False)

        self.assertIn("already exists", create_slice("node1", "gpubudget"))
        self.assertIn("may write only", create_slice("node2", "gpubudget"))
        self.assertIn("may write only", create_slice("node1", "another"))

    def test_the_example_is_valid(self):
        lab.kubectl("apply", "--dry-run=server", "--filename", DEPLOY / "example.yaml")


if __name__ == "__main__":
    with Lab(*sys.argv[1:3]) as lab:
        is_successful = False
        try:
            lab.install()
            is_successful = unittest.main(
                argv=sys.argv[:1] + sys.argv[3:], exit=False, verbosity=2
            ).result.wasSuccessful()
        finally:
            if not is_successful:
                print(lab.logs())
    sys.exit(0 if is_successful else 1)
