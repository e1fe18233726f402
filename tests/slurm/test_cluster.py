"""The plugin on a real Slurm cluster, with a real daemon on each node. `cluster` runs this, and describes the nodes."""

import os
import signal
import tempfile
import unittest
import urllib.request
from pathlib import Path

from slurm_jobs import (AS_USER, CLUSTER, MIB, NODES, PLUGSTACK, USER, Program, attempt, report, run,
                        wait_for_empty_books, wait_until)

GUEST = "test-cuda-guest"
REFUSED = "error: status 2"
CONTEXT_MIB = 16
# A token that names no job. The hooks would put a missing one back.
WITHOUT_TOKEN = "env GPUBUDGET_JOB=none"
HOLD_40M = f"(echo primary c; echo alloc a 40M; sleep infinity) | {GUEST}"
needs_cgroups = unittest.skipUnless(os.environ["CLUSTER_CGROUP"], "needs cgroup v1's freezer and devices")


def jobs_on(node):
    """The daemon's rows, one for each job and device, by the id of the Slurm job."""
    rows = {}
    for row in report(node, "status")["jobs"]:
        rows.setdefault(row["name"].split()[0].removeprefix("slurm-"), []).append(row)
    return rows


def used_mib(node, job):
    return [int(row["used_bytes"]) / MIB for row in jobs_on(node).get(job, [])]


def state_of(job):
    return run("squeue", "--noheader", "--states=all", "--jobs", job, "--format", "%T %r")


class Cluster(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=CLUSTER))
        self.folder.chmod(0o777)

    def tearDown(self):
        self.doCleanups()
        run("scancel", "--user", USER)
        wait_for_empty_books()
        self.assertEqual(run("sinfo", "--noheader", "--list-reasons"), "", "a node was drained")

    def start(self, *command, **options):
        program = Program(*command, **options)
        self.addCleanup(program.close)
        return program

    def submit(self, node, *options, command=GUEST, **environment):
        """A job of one step, which says its id first."""
        return self.start("srun", "--nodelist", node, *options, "sh", "-c", f"echo $SLURM_JOB_ID; exec {command}",
                          env=os.environ | environment, **AS_USER)

    def with_context(self, program):
        program.job = program.hear()
        self.assertEqual(program.ask("primary c"), "ok", program.errors())
        return program

    def guest(self, node, *options, **more):
        return self.with_context(self.submit(node, *options, **more))

    def sbatch(self, node, script, *options):
        return run("sbatch", "--parsable", "--nodelist", node, "--output", self.folder / "%j.out", *options, "--wrap",
                   script, **AS_USER)

    def output_of(self, job, state):
        wait_until(lambda: state_of(job).split()[0] not in ("PENDING", "RUNNING", "COMPLETING"), f"job {job} ends")
        output = (self.folder / f"{job}.out").read_text()
        self.assertEqual(state_of(job).split()[0], state, output)
        return output

    def assert_can_take_just(self, program, size_mib):
        self.assertEqual(program.ask(f"alloc most {size_mib}M"), "ok", program.errors())
        self.assertEqual(program.ask("alloc more 2M"), REFUSED)

    def assert_does_not_start(self, message, *options):
        outcome = attempt("srun", "--nodelist=node1", *options, "echo", "started", **AS_USER)
        self.assertNotEqual(outcome.returncode, 0)
        self.assertEqual(outcome.stdout, "")
        self.assertRegex(outcome.stderr, f"gpubudget: the task was not started: .*{message}")

    def set_plugin_arguments(self, words):
        self.addCleanup(PLUGSTACK.write_text, PLUGSTACK.read_text())
        line = Path("/usr/local/share/gpubudget/plugstack.conf").read_text().splitlines()[-1]
        PLUGSTACK.write_text(f"{line} {words}\n")

    def kill_daemon(self):
        os.kill(int((CLUSTER / "node1/daemon").read_text()), signal.SIGKILL)
        wait_until(lambda: attempt("on", "node1", "gpubudget", "status").returncode != 0, "the daemon has gone")

    def start_daemon(self, *options):
        run("on", "node1", Path(__file__).with_name("cluster"), "--start-daemon", *options)

    def test_two_jobs_share_a_card_a_greedy_one_is_refused_and_a_third_waits(self):
        for node in NODES:
            with self.subTest(node):
                whole = self.guest(node, "--gres=gpu:1")
                greedy = self.guest(node, "--gres=shard:200M")
                modest = self.guest(node, "--gres=shard:312M")
                rows = jobs_on(node)
                self.assertEqual(rows[greedy.job][0]["device"], rows[modest.job][0]["device"])
                third = self.submit(node, "--gres=shard:100M", "--job-name=third")
                wait_until(lambda: run("squeue", "-h", "--name=third", "-o", "%T %r") == "PENDING Resources", "pending")

                self.assertEqual(greedy.ask("sizes"), f"200 200 {200 - CONTEXT_MIB}")
                self.assertEqual(greedy.ask("alloc all 300M"), REFUSED)
                wait_until(lambda: "cannot allocate 300.0 MiB" in greedy.errors(), "the job's log has the reason")
                self.assert_can_take_just(greedy, 200 - CONTEXT_MIB)
                self.assert_can_take_just(modest, 312 - CONTEXT_MIB)
                self.assert_can_take_just(whole, 512 - CONTEXT_MIB)

                self.assertEqual(greedy.finish(), 0)
                self.assert_can_take_just(self.with_context(third), 100 - CONTEXT_MIB)
                for program in (whole, modest, third):
                    self.assertEqual(program.finish(), 0)

    def test_one_limit_spans_the_batch_script_and_all_steps(self):
        for node in NODES:
            with self.subTest(node):
                job = self.sbatch(node, HOLD_40M, "--gres=shard:200M")
                wait_until(lambda: used_mib(node, job) == [40], "the batch script has its memory")
                first = self.guest(node, "--jobid", job, "--overlap", "--gres=shard:200M")
                self.assertEqual(first.ask("alloc a 50M"), "ok")
                second = self.guest(node, "--jobid", job, "--overlap", "--gres=shard:200M",
                                    command=f"{WITHOUT_TOKEN} {GUEST}")
                left = 200 - 40 - 50 - 3 * CONTEXT_MIB
                wait_until(lambda: second.ask("sizes") == f"200 200 {left}", "all three contexts are counted")
                self.assert_can_take_just(second, left)
                self.assertEqual(first.finish(), 0)
                wait_until(lambda: second.ask("alloc b 50M") == "ok", "the first step's memory is free")
                self.assertEqual(list(jobs_on(node)), [job])

    def test_the_memory_is_on_the_card_that_slurm_chose(self):
        for node in NODES:
            with self.subTest(node):
                chosen = set()
                for program in [self.guest(node, "--gres=shard:300M") for _ in range(2)]:
                    self.assertEqual(program.ask("alloc a 100M"), "ok", program.errors())
                    [row] = jobs_on(node)[program.job]
                    self.assertEqual(int(row["used_bytes"]), 100 * MIB)
                    # The daemon counts the cards in the opposite order.
                    card = 1 - row["device"]
                    spellings = f"IDX:{card}\\)|{'0/[0-9]+,' * card}{300 * MIB}/[0-9]+{',0/[0-9]+' * (1 - card)}\\)"
                    self.assertRegex(run("scontrol", "--details", "show", "job", program.job), rf"\(({spellings})")
                    chosen.add(card)
                self.assertEqual(chosen, {0, 1})

    def test_tasks_that_have_a_gpu_each_use_different_cards(self):
        for node in NODES:
            with self.subTest(node):
                job = self.sbatch(node, f"srun sh -c '{HOLD_40M}'", "--ntasks=2", "--gpus-per-task=1")
                wait_until(lambda: used_mib(node, job) == [40, 40], "each card has one task's memory")

    def test_a_job_on_two_nodes_has_its_own_card_on_each(self):
        other = self.guest("node1", "--gres=shard:400M")
        job = self.sbatch("node[1-2]", "srun sleep infinity", "--nodes=2", "--gres=shard:300M")
        rows = {node: wait_until(lambda node=node: jobs_on(node).get(job), f"it is on {node}") for node in NODES}
        taken = jobs_on("node1")[other.job][0]["device"]
        self.assertEqual([[row["device"] for row in rows[node]] for node in NODES], [[1 - taken], [taken]])

    def test_each_task_of_an_array_is_a_job_of_its_own(self):
        self.sbatch("node1", "sleep infinity", "--array=1-2", "--gres=shard:100M")
        wait_until(lambda: len(jobs_on("node1")) == 2, "both are open")
        self.assertEqual(set(jobs_on("node1")), set(run("squeue", "--noheader", "--format", "%A").split()))

    def test_an_opencl_program_is_limited_too(self):
        program = self.submit("node1", "--gres=shard:100M", command="test-guest")
        program.hear()
        self.assertEqual(program.ask("buffer 60M"), "ok", program.errors())
        self.assertEqual(program.ask("total"), str(100 * MIB))
        self.assertEqual(program.ask("buffer 60M"), "-4")

    def test_the_environment_changes_neither_the_size_nor_the_daemon(self):
        program = self.guest("node1", "--gres=shard:100M",
                             command=f"env -i LD_LIBRARY_PATH=$LD_LIBRARY_PATH /usr/local/bin/{GUEST}",
                             SLURM_SHARDS_ON_NODE=str(500 * MIB), SLURMD_NODENAME="node2", GPUBUDGET_DISABLE="1",
                             GPUBUDGET_LIMIT="0", GPUBUDGET_SOCKET=str(self.folder / "none"))
        self.assert_can_take_just(program, 100 - CONTEXT_MIB)

    def test_the_users_own_preloads_are_kept(self):
        preloads = run("srun", "--gres=shard:100M", "printenv", "LD_PRELOAD",
                       env=os.environ | {"LD_PRELOAD": "libm.so.6:" * 40}, **AS_USER)
        self.assertRegex(preloads, r"^/usr/local/.*/before-libasan\.so(:libm\.so\.6){40}$")

    def test_on_a_governed_node_a_program_cannot_shed_the_hooks(self):
        run("gpubudget", "govern", "on")
        self.addCleanup(run, "gpubudget", "govern", "off")
        program = self.guest("node1", "--gres=shard:100M",
                             command=f"{WITHOUT_TOKEN} LD_PRELOAD= GPUBUDGET_DISABLE=1 {GUEST}")
        self.assert_can_take_just(program, 100 - CONTEXT_MIB)

    def assert_limits_an_orphan(self, node, prefix):
        """The program's parent has exited, so it is not a descendant of slurmstepd."""
        script = self.folder / "orphan"
        script.write_text(f"""exec 3<&0
            {{ ( (until [ -e {self.folder}/adopted ]; do sleep 0.05; done; exec {prefix} {GUEST} <&3) & )
               touch {self.folder}/adopted; }} | cat""")
        orphan = self.guest(node, "--gres=shard:100M", command=f"sh {script}")
        self.assert_can_take_just(orphan, 100 - CONTEXT_MIB)
        self.assertEqual(orphan.finish(), 0)

    def test_an_orphan_stays_in_its_job_by_its_environment(self):
        self.assert_limits_an_orphan("node1", "")

    @needs_cgroups
    def test_an_orphan_stays_in_its_job_by_its_cgroup(self):
        self.assert_limits_an_orphan("node2", WITHOUT_TOKEN)

    @needs_cgroups
    def test_with_an_extern_step_the_reservation_lasts_between_steps(self):
        allocation = self.start("salloc", "--nodelist=node2", "--gres=shard:100M", "sh", "-c",
                                "srun true && echo $SLURM_JOB_ID && cat", **AS_USER)
        job = allocation.hear()
        [row] = jobs_on("node2")[job]
        self.assertEqual(int(row["reserved_bytes"]), (100 - CONTEXT_MIB) * MIB)
        self.assertEqual(allocation.finish(), 0)

    def test_a_job_that_asked_for_no_gpu_gets_no_memory(self):
        program = self.guest("node1")
        self.assertEqual(program.ask("alloc a 2M"), REFUSED)

    def test_only_a_job_that_says_so_is_parkable(self):
        for node in NODES:
            with self.subTest(node):
                step = self.guest(node, "--gres=shard:100M", "--gpu-parkable")
                self.assertEqual(step.ask("alloc a 40M"), "ok")
                jobs = [self.sbatch(node, HOLD_40M, "--gres=shard:100M"),
                        self.sbatch(node, HOLD_40M, "--gres=shard:100M", "--gpu-parkable"), step.job]
                wait_until(lambda: all(used_mib(node, job) == [40] for job in jobs), "all have their memory")
                rows = jobs_on(node)
                self.assertEqual(["not parkable" in (rows[job][0].get("unparkable") or "") for job in jobs],
                                 [True, False, False])

    def test_reports_carry_the_jobs_id_name_and_user(self):
        program = self.guest("node1", "--gres=shard:100M", "--job-name", "%s\x1b[2J train")
        self.assertEqual(program.ask("alloc a 40M"), "ok")
        name = f"slurm-{program.job} %s\\x1b[2J train"
        [row] = jobs_on("node1")[program.job]
        self.assertEqual((row["name"], row["user"]), (name, USER))

        def metrics():
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://node1:9400/metrics") as page:
                return page.read().decode()

        wait_until(lambda: f'slurm_job="{program.job}"}} {40 * MIB}' in metrics(), "the metrics have the job")
        self.assertEqual(program.finish(), 0)
        [past] = wait_until(lambda: [job for job in report("node1", "history")["jobs"] if job["name"] == name],
                            "the history has the job")
        self.assertEqual((past["user"], int(past["peak_bytes"])), (USER, 40 * MIB))

    def test_without_a_daemon_a_gpu_job_fails_and_others_run(self):
        self.kill_daemon()
        self.addCleanup(self.start_daemon)
        self.assert_does_not_start("/run/gpubudget/socket", "--gres=shard:100M")
        job = self.sbatch("node1", "echo ran", "--gres=shard:100M")
        self.assertRegex(self.output_of(job, "FAILED"), "the task was not started: .*/run/gpubudget/socket")
        self.assertEqual(self.output_of(self.sbatch("node1", "echo ran"), "COMPLETED"), "ran\n")

    def test_a_job_fails_if_the_daemon_lacks_one_of_slurms_cards(self):
        self.kill_daemon()
        self.start_daemon("--device", "0")
        self.addCleanup(self.start_daemon)
        self.addCleanup(self.kill_daemon)
        self.assert_does_not_start("Slurm has 2 cards on this node, and the daemon manages 1", "--gres=shard:100M")

    def test_a_job_keeps_its_limit_through_a_crash_of_the_daemon(self):
        program = self.guest("node1", "--gres=shard:100M")
        self.assertEqual(program.ask("alloc a 40M"), "ok")
        self.kill_daemon()
        self.start_daemon()
        self.assert_can_take_just(program, 60 - CONTEXT_MIB)

    def test_a_step_waits_for_memory_that_is_held_outside_slurm_and_fails_if_it_stays_held(self):
        holders = [self.start("on", "node1", "gpubudget", "run", "--device", str(device), "--reserve", "500M",
                              "--no-park", "--", "cat") for device in range(2)]
        for holder in holders:
            self.assertEqual(holder.ask("started"), "started")
        self.set_plugin_arguments("wait=10m")
        patient = self.submit("node1", "--gres=shard:100M")
        wait_until(lambda: report("node1", "status")["waiters"], "the step waits")
        self.set_plugin_arguments("wait=0")
        self.assert_does_not_start("cannot reserve", "--gres=shard:100M")
        for holder in holders:
            self.assertEqual(holder.finish(), 0)
        self.assert_can_take_just(self.with_context(patient), 100 - CONTEXT_MIB)

    def test_mistakes_fail_the_job_with_their_cause(self):
        self.assert_does_not_start("A shard is one byte", "--gres=shard:4")
        self.assert_does_not_start("a context alone takes", "--gres=shard:8M")
        self.set_plugin_arguments("wait=soon")
        self.assert_does_not_start("plugstack.conf has 'wait=soon'", "--gres=shard:100M")

    def test_gres_names_what_is_wrong(self):
        for arguments, code, message in ((["--nod", "x"], 64, "the nearest is --node"),
                                         (["--node", "a b"], 64, "is not a node's name"),
                                         (["--socket", self.folder / "none"], 69, "/none")):
            outcome = attempt("on", "node1", "gpubudget-gres", *arguments)
            self.assertEqual((outcome.returncode, outcome.stdout), (code, ""))
            self.assertIn(message, outcome.stderr)


if __name__ == "__main__":
    unittest.main()
