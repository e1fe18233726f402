"""PyTorch, JAX, CuPy and the CUDA runtime under a limit, on a real GPU with 12 GiB to spare."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest

from rig import BIN, GIB, HERE, MIB, Rig, wait_until, workload

HAS_GPU = os.path.exists("/dev/nvidiactl")
LIMIT = ["--limit", "4GiB"]
CONF = "PYTORCH_CUDA_ALLOC_CONF"
NATIVE = "backend:native"
EXPANDABLE = "expandable_segments:True"
ASYNC = "backend:cudaMallocAsync"


def needs(module):
    return unittest.skipUnless(importlib.util.find_spec(module), f"no {module}")


def drivers_figure(pid):
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = (line.split(",") for line in subprocess.check_output(query, text=True).splitlines())
    return next(int(used) * MIB for listed, used in rows if int(listed) == pid)


@unittest.skipUnless(HAS_GPU, "no NVIDIA GPU")
class Frameworks(unittest.TestCase):
    def setUp(self):
        self.rig = Rig("5GiB")
        self.addCleanup(self.rig.close)

    def used_by(self, pid):
        """Also checks that the ledger and the overhead account for what the driver sees."""

        seen = {}

        def agrees():
            seen.update(next(each for each in self.rig.status()["holders"] if each["pid"] == pid))
            seen["driver"] = drivers_figure(pid)
            return abs((seen["used_bytes"] + (seen["overhead_bytes"] or 0)) / seen["driver"] - 1) <= 0.02

        wait_until(agrees)
        used, overhead = seen["used_bytes"], seen["overhead_bytes"]
        print(f"{self.id()}: used {used / MIB}, overhead {overhead / MIB}, driver {seen['driver'] / MIB} MiB")
        # Overhead is whatever was not charged, so only its size shows an allocation that we missed.
        self.assertLess(overhead, GIB)
        return used

    def check_filled(self, findings):
        print(f"{self.id()}: got {findings['got'] / MIB} MiB")
        self.assertGreaterEqual(findings["got"], 3.5 * GIB)
        self.assertEqual(findings["total"], 4 * GIB)
        self.assertGreaterEqual(self.used_by(findings["pid"]), findings["got"])
        self.assertLessEqual(self.rig.status()["devices"][0]["peak_bytes"], 4 * GIB)

    def check_torch_fills(self, allocator):
        program = self.rig.governed(LIMIT, workload("torch_fill"), PYTORCH_CUDA_ALLOC_CONF=allocator)
        filled = json.loads(program.hear())
        self.check_filled(filled)
        self.assertEqual(filled["device_total"], 4 * GIB)
        afterwards = json.loads(program.ask(""))
        self.assertEqual(afterwards["corner"], 8192)
        self.assertTrue(3.5 * GIB <= afterwards["got"] <= 4 * GIB, afterwards)
        self.assertEqual(program.finish(), 0)

    @needs("torch")
    def test_torch_trains_on_while_the_daemon_is_killed_and_restarted(self):
        environment = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
        bare = self.rig.bare(workload("torch_epochs"), **environment)
        governed = self.rig.governed(["--reserve", "4GiB"], workload("torch_epochs"), **environment)
        self.assertEqual(json.loads(governed.ask(256))["losses"], json.loads(bare.ask(256))["losses"])
        job = self.rig.status()["jobs"][0]["id"]
        for rows in (2048, 8192, 32768):  # each needs more than its credit
            self.rig.daemon.kill()
            governed.say(rows)
            expected = json.loads(bare.ask(rows))["losses"]
            self.rig.start_daemon()
            findings = json.loads(governed.hear())
            self.assertEqual(findings["losses"], expected)
            (after,) = self.rig.status()["jobs"]
            self.assertEqual(after["id"], job)
            self.assertEqual(after["used_bytes"] + after["reserved_bytes"], 4 * GIB)
            self.assertGreater(self.used_by(findings["pid"]), rows * 4096 * 4)
        self.assertEqual(governed.finish(), 0)

    def check_torch_trains(self, allocator):
        environment = {"PYTORCH_CUDA_ALLOC_CONF": allocator, "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
        bare = self.rig.bare(workload("torch_train"), **environment)
        governed = self.rig.governed(LIMIT, workload("torch_train"), **environment)
        findings = json.loads(governed.hear())
        self.assertEqual(findings["losses"], json.loads(bare.hear())["losses"])
        self.assertGreater(self.used_by(findings["pid"]), 0)
        self.assertEqual(governed.finish(), 0)

    @needs("torch")
    def test_pytorchs_native_allocator_fills_its_limit_and_recovers(self):
        self.check_torch_fills(NATIVE)

    @needs("torch")
    def test_pytorchs_expandable_segments_fill_their_limit_and_recover(self):
        self.check_torch_fills(EXPANDABLE)

    @needs("torch")
    def test_pytorchs_async_allocator_fills_its_limit_and_recovers(self):
        self.check_torch_fills(ASYNC)

    @needs("torch")
    def test_training_on_the_native_allocator_gives_the_same_losses(self):
        self.check_torch_trains(NATIVE)

    @needs("torch")
    def test_training_on_expandable_segments_gives_the_same_losses(self):
        self.check_torch_trains(EXPANDABLE)

    @needs("torch")
    def test_training_on_the_async_allocator_gives_the_same_losses(self):
        self.check_torch_trains(ASYNC)

    @needs("torch")
    @unittest.skipUnless(os.access("/sys/fs/cgroup/cgroup.procs", os.W_OK), "needs to make cgroups of version 2")
    def test_a_cluster_jobs_size_includes_its_context(self):
        cgroup = tempfile.mkdtemp(prefix="gpubudget-test-", dir="/sys/fs/cgroup")
        self.rig.callback(os.rmdir, cgroup)
        self.rig.command("open", cgroup, "--reserve", "4GiB")
        enter = 'echo $$ >"$0/cgroup.procs" && eval "$1" && shift && exec "$@"'
        command = workload("torch_start_then_fill")
        program = self.rig.bare(["sh", "-c", enter, cgroup, self.rig.command("env"), *command])
        # A context counts from the daemon's next reading of the driver.
        self.used_by(json.loads(program.hear())["pid"])
        filled = json.loads(program.ask(""))
        on_card = drivers_figure(filled["pid"])
        print(f"{self.id()}: got {filled['got'] / MIB} MiB, driver {on_card / MIB} MiB")
        self.assertEqual(filled["total"], 4 * GIB)
        self.assertTrue(3.75 * GIB <= on_card <= 4 * GIB, on_card)

    @needs("jax")
    def test_jax_preallocates_within_its_limit(self):
        findings = json.loads(self.rig.governed(LIMIT, workload("jax_preallocate")).hear())
        self.assertEqual(findings["corner"], 4096)
        self.assertAlmostEqual(findings["pool"], 3 * GIB, delta=64 * MIB)
        self.assertTrue(findings["pool"] <= self.used_by(findings["pid"]) <= 4 * GIB)

    @needs("cupy")
    def test_cupy_is_held_to_its_limit(self):
        self.check_filled(json.loads(self.rig.governed(LIMIT, workload("cupy_fill")).hear()))

    @needs("torch")
    def test_pytorch_and_opencl_each_wait_for_the_other_to_end(self):
        def start_opencl():
            program = self.rig.governed(["--wait-alloc", "--device", "0"], [BIN / "test-guest"])
            program.say("buffer 3072M")
            return program

        first = start_opencl()
        self.assertEqual(first.hear(), "ok")
        torch = self.rig.governed(["--wait-alloc"], workload("torch_hold"))
        wait_until(lambda: self.rig.status()["waiters"])
        self.assertEqual(first.finish(), 0)
        findings = json.loads(torch.hear())
        self.assertEqual(findings["last"], 1)
        self.assertGreaterEqual(self.used_by(findings["pid"]), 3 * GIB)

        second = start_opencl()
        wait_until(lambda: self.rig.status()["waiters"])
        self.assertEqual(torch.finish(), 0)
        self.assertEqual(second.hear(), "ok")

    def start_beside_a_neighbour(self, name, **environment):
        """The neighbour holds 2 GiB of the budget's 5."""
        neighbour = self.rig.governed([], [BIN / "test-cuda-guest"])
        self.assertEqual([neighbour.ask("primary c"), neighbour.ask("alloc n 2048M")], ["ok", "ok"])
        program = self.rig.governed(["--wait-alloc=60s"], workload(name), **environment)
        program.hear()
        return program, neighbour

    def check_waits(self, program, neighbour, command):
        program.say(command)
        wait_until(lambda: self.rig.status()["waiters"] or program.has_spoken())
        self.assertFalse(program.has_spoken(), command)
        self.assertEqual(neighbour.ask("free n"), "ok")
        self.assertEqual(program.hear(), "ok")

    def check_cache_is_emptied(self, name, **environment):
        program, neighbour = self.start_beside_a_neighbour(name, **environment)
        for mib in (1600, 2000, 2400, 2800):  # none fits beside the last, which is in the cache
            self.assertEqual(program.ask(f"borrow {mib}"), "ok")
        self.assertEqual(self.rig.refusals(), [])
        self.check_waits(program, neighbour, "borrow 4000")
        self.assertEqual(neighbour.ask("alloc n 512M"), "ok")
        self.check_waits(program, neighbour, "raw 800" if environment.get(CONF) != ASYNC else "hold 4800")

    def check_waits_with_no_cache(self, name, command, **environment):
        program, neighbour = self.start_beside_a_neighbour(name, **environment)
        self.assertEqual(program.ask(f"{command} 2048"), "ok")
        self.check_waits(program, neighbour, f"{command} 2048")

    @needs("torch")
    def test_pytorchs_native_allocator_empties_its_cache_before_it_waits(self):
        self.check_cache_is_emptied("torch_blocks", **{CONF: NATIVE})

    @needs("torch")
    def test_pytorchs_expandable_segments_never_wait_for_their_own_cache(self):
        self.check_cache_is_emptied("torch_blocks", **{CONF: EXPANDABLE})

    @needs("torch")
    def test_pytorchs_async_allocator_never_waits_for_its_own_cache(self):
        self.check_cache_is_emptied("torch_blocks", **{CONF: ASYNC})

    @needs("cupy")
    def test_cupy_empties_its_cache_before_it_waits(self):
        self.check_cache_is_emptied("cupy_blocks")

    @needs("torch")
    def test_pytorch_with_its_cache_turned_off_waits(self):
        self.check_waits_with_no_cache("torch_blocks", "hold", PYTORCH_NO_CUDA_MEMORY_CACHING="1")

    @needs("cupy")
    def test_cupy_waits_where_it_goes_around_its_cache(self):
        self.check_waits_with_no_cache("cupy_blocks", "raw")

    @needs("cupy")
    def test_the_runtimes_heap_and_stacks_are_charged_what_the_driver_takes(self):
        program = self.rig.governed(LIMIT, workload("cupy_limits"))
        pid = int(program.hear())
        for command in (f"heap {8 * GIB}", f"stack {48 << 10}", f"printf {8 * GIB}"):
            self.assertIn("cudaErrorMemoryAllocation", program.ask(command))
        for command in (f"heap {GIB}", f"stack {5 << 10}", "use 0"):
            self.assertEqual(program.ask(command), "ok")
        self.assertGreater(self.used_by(pid), 1.5 * GIB)

    @needs("torch")
    def test_pytorchs_idle_pool_is_trimmed_for_another_job_and_it_goes_on(self):
        idle = self.rig.governed(LIMIT, workload("torch_blocks"), PYTORCH_CUDA_ALLOC_CONF=ASYNC)
        idle.hear()
        self.assertEqual(idle.ask("borrow 3000"), "ok")
        self.assertGreater(self.rig.status()["devices"][0]["used_bytes"], 3000 * MIB)
        self.assertEqual(self.rig.governed(["--reserve", "4GiB"], ["true"]).finish(), 0)
        self.assertEqual(idle.ask("hold 3000"), "ok")
        self.assertEqual(idle.finish(), 0)

    def profile_of(self, command, code=0, **environment):
        file = self.rig.folder / "trace.json"
        self.assertEqual(self.rig.governed([*LIMIT, "--profile", file], command, **environment).finish(), code)
        return json.loads(file.read_text())["gpubudget"]["devices"][0]

    @needs("cupy")
    def test_the_profile_names_the_line_of_a_cupy_leak(self):
        example = HERE.parents[1] / "docs/examples/leaks/leak_cupy.py"
        (line,) = (n for n, text in enumerate(example.read_text().splitlines(), 1) if text.endswith("# the leak"))
        largest = self.profile_of([sys.executable, example], code=1)["at_first_refusal"][0]
        self.assertRegex(largest["site"][0], rf"leak_cupy\.py:{line} in step$")
        self.assertGreater(largest["bytes"], 3.5 * GIB)

    @needs("torch")
    def test_the_profile_names_the_python_line_under_each_of_pytorchs_allocators(self):
        for allocator in (NATIVE, EXPANDABLE, ASYNC):
            with self.subTest(allocator):
                largest = self.profile_of(workload("torch_keep"), **{CONF: allocator})["at_peak"][0]
                self.assertRegex(largest["site"][0], r"workloads\.py:\d+ in torch_keep$")
                self.assertGreaterEqual(largest["bytes"], GIB)

    @unittest.skipUnless(shutil.which("nvcc"), "no nvcc")
    def test_a_static_or_shared_runtime_is_held_to_its_limit_on_either_default_stream(self):
        for runtime, stream in (("static", "legacy"), ("static", "per-thread"), ("shared", "per-thread")):
            with self.subTest(runtime=runtime, stream=stream):
                built = self.rig.folder / f"{runtime}-{stream}"
                flags = ["--cudart", runtime, "--default-stream", stream]
                subprocess.check_call(["nvcc", *flags, "-o", built, HERE / "runtime_guest.cu"])
                program = self.rig.governed(["--limit", "1GiB"], [built])
                self.assertEqual([program.hear(), program.hear()], ["1024 cudaErrorMemoryAllocation"] * 2)
                self.assertEqual(program.finish(), 0)


if __name__ == "__main__":
    if not HAS_GPU:
        sys.exit(77)
    unittest.main()
