"""PyTorch, JAX and CuPy through parking, on a real GPU with 12 GiB to spare."""

import json
import select
import sys
import unittest

from rig import BIN, GIB, HERE, Rig, wait_until, workload
from test_frameworks import ASYNC, CONF, EXPANDABLE, HAS_GPU, NATIVE, needs

DETERMINISTIC = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}


@unittest.skipUnless(HAS_GPU, "no NVIDIA GPU")
class Parking(unittest.TestCase):
    def setUp(self):
        self.rig = Rig("5GiB", "--park", "16GiB", "--park-idle", "1s")
        self.addCleanup(self.rig.close)

    def session(self, name, *lines, options=(), **environment):
        program = self.rig.governed(["--name", name, *options], [sys.executable, HERE / "session.py"], **environment)
        for line in lines:
            self.assertEqual(self.run_line(program, line), "None", line)
        return program

    def run_line(self, program, line):
        """A call that has passed no gate would block for ever."""
        program.say(line)
        self.assertTrue(select.select([program.process.stdout], [], [], 120)[0], f"no answer to {line}")
        return program.hear()

    def check_parked_for_a_newcomer(self, name, notebook, question, stays_for=0):
        before = self.run_line(notebook, question)
        wait_until(lambda: self.rig.job(name)["idle_seconds"] >= 1)
        self.assertIsNone(self.rig.job(name)["unparkable"])
        newcomer = self.rig.governed([], [BIN / "bench-cuda-probe"])
        self.assertEqual(newcomer.hear(), "ready")
        self.assertNotIn("error", newcomer.ask(f"pairs {3 * GIB} 1"))
        self.assertEqual(self.rig.job(name)["state"], "parked")
        self.assertEqual(newcomer.finish(), 0)
        if stays_for:
            wait_until(lambda: (job := self.rig.job(name))["idle_seconds"] >= stays_for or job["state"] != "parked")
            self.assertEqual(self.rig.job(name)["state"], "parked")
        self.assertEqual(self.run_line(notebook, question), before)
        self.assertEqual(notebook.finish(), 0)

    @needs("torch")
    def test_an_idle_pytorch_session_runs_its_next_line_with_the_same_tensors(self):
        for allocator in (NATIVE, EXPANDABLE, ASYNC):
            with self.subTest(allocator):
                setup = "import torch; x = torch.rand(3 << 28, device='cuda')"
                notebook = self.session(allocator, setup, **{CONF: allocator})
                self.check_parked_for_a_newcomer(allocator, notebook, "x.data_ptr(), x.sum().item()")

    @needs("jax")
    def test_jax_survives_it(self):
        setup = "import jax; x = jax.random.uniform(jax.random.key(1), (1 << 26,))"
        # It asks after its streams every few seconds.
        self.check_parked_for_a_newcomer("jax", self.session("jax", setup), "float(x.sum())", stays_for=15)

    @needs("cupy")
    def test_cupy_survives_it(self):
        setup = "import cupy; x = cupy.random.rand(3 << 28, dtype=cupy.float32)"
        self.check_parked_for_a_newcomer("cupy", self.session("cupy", setup), "x.data.ptr, float(x.sum())")

    @needs("torch")
    def test_a_job_with_dataloader_workers_is_parked_and_they_go_on_serving_it(self):
        notebook = self.session(
            "loader",
            "import torch; x = torch.ones(3 << 28, device='cuda')",
            "data = torch.utils.data.DataLoader(range(99), 9, num_workers=2, pin_memory=True, persistent_workers=True)",
        )
        self.check_parked_for_a_newcomer("loader", notebook, "sum((x[0] * batch.cuda()).sum().item() for batch in data)")

    @needs("torch")
    def test_asking_how_much_memory_there_is_does_not_wake_the_job(self):
        notebook = self.session("notebook", "import torch; x = torch.ones(9, device='cuda')", options=["--limit", "1G"])
        self.rig.steer("park", "notebook")
        self.assertEqual(self.run_line(notebook, "torch.cuda.mem_get_info()[1]"), str(GIB))
        self.assertEqual(self.rig.job("notebook")["state"], "parked")
        self.assertEqual(self.run_line(notebook, "x.sum().item()"), "9.0")

    @needs("torch")
    def test_whatever_comes_first_after_parking_wakes_the_job(self):
        notebook = self.session(
            "notebook",
            "import threading, torch; x = torch.rand(1024, 1024, device='cuda'); y = x @ x",
            "graph = torch.cuda.CUDAGraph(); exec('with torch.cuda.graph(graph): z = x + 1')",
        )
        for line in (
            "y = x + 1",
            "y = x.cpu()",
            "torch.cuda.synchronize()",
            "y = x @ x",
            "y = torch.nn.functional.conv2d(x[None, None], x[None, None, :3, :3])",
            "graph.replay()",
            "y = torch.cuda.mem_get_info()",
            "y = torch.cuda.device_count()",
            "t = threading.Thread(target=lambda: x + 1); t.start(); t.join()",
            "y = torch.compile(lambda a: a.sin() + 1)(x)",
        ):
            with self.subTest(line):
                self.rig.steer("wake", "notebook")
                self.rig.steer("park", "notebook")
                self.assertEqual(self.run_line(notebook, line), "None")
        self.rig.steer("park", "notebook")
        self.assertEqual(notebook.finish(), 0)

    @needs("torch")
    def test_a_low_priority_run_that_is_parked_fifty_times_has_the_same_losses_bit_for_bit(self):
        undisturbed = self.rig.bare(workload("torch_epochs"), **DETERMINISTIC)
        low = self.rig.governed(["--name", "low", "--priority", "low"], workload("torch_epochs"), **DETERMINISTIC)
        self.assertEqual(json.loads(low.ask("64"))["losses"], json.loads(undisturbed.ask("64"))["losses"])
        for _ in range(50):
            low.say("4096")
            self.rig.steer("park", "low")
            self.rig.steer("wake", "low")
            self.assertEqual(json.loads(low.hear())["losses"], json.loads(undisturbed.ask("4096"))["losses"])

    @needs("torch")
    def test_two_growing_jobs_both_finish(self):
        grow = "held.append(torch.ones(3 << 29, dtype=torch.uint8, device='cuda'))"
        first, second = (
            self.session(name, "import torch; held = []", grow, options=["--wait-alloc"]) for name in ("first", "second")
        )
        for program in (first, second):
            program.say(f"{grow}; {grow}; assert all(each[-1].item() == 1 for each in held); held.clear(); "
                        "torch.cuda.empty_cache()")
        self.assertEqual([first.hear(), second.hear()], ["None", "None"])
        self.assertEqual(self.rig.refusals(), [])


if __name__ == "__main__":
    if not HAS_GPU:
        sys.exit(77)
    unittest.main()
