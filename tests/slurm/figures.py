"""Measures the figures in docs/slurm.md. It is not a test.

    tests/slurm/cluster build python3 -B $PWD/tests/slurm/figures.py
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from slurm_jobs import AS_USER, MIB, NODES, PLUGSTACK, Program, report, run, wait_for_empty_books

STEPS = 100
SHARDS = "--gres=shard:100M"


def start_ms(job, *options):
    """From starting srun until the step's program runs."""
    began = time.time_ns()
    return (int(run("srun", "--jobid", job, "--overlap", *options, "date", "+%s%N", **AS_USER)) - began) / 1e6


def measure_start(label, node, *options, beside_a_step=False):
    """Steps with and without the plugin take turns, so that both meet the same noise."""
    allocation = Program("salloc", "--nodelist", node, *options, "sh", "-c", "echo $SLURM_JOB_ID; cat", **AS_USER)
    job = allocation.hear()
    programs = [allocation]
    if beside_a_step:
        programs.insert(0, Program("srun", "--jobid", job, "--overlap", *options, "cat", **AS_USER))
        programs[0].ask("started")
    plugin = PLUGSTACK.read_text()
    without, added = [], []
    for _ in range(STEPS):
        PLUGSTACK.write_text("")
        without.append(start_ms(job, *options))
        PLUGSTACK.write_text(plugin)
        added.append(start_ms(job, *options) - without[-1])
    for program in programs:
        program.finish()
        program.close()
    wait_for_empty_books()
    print(f"{label}: {statistics.median(without):.1f} ms without the plugin, "
          f"which adds {statistics.median(added):.1f} ms (90th percentile {statistics.quantiles(added, n=10)[-1]:.1f})")


def come_and_go():
    def one_job(number):
        answers = run("srun", "--nodelist", NODES[number % 2], SHARDS, "--job-name=passing", "sh", "-c",
                      "printf 'primary c\\nalloc a 80M\\nalloc b 20M\\n' | test-cuda-guest", **AS_USER)
        return answers.splitlines() == ["ok", "ok", "error: status 2"]

    def recorded():
        return [job for node in NODES for job in report(node, "history")["jobs"] if job["name"].endswith(" passing")]

    began = time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        limited = sum(pool.map(one_job, range(STEPS)))
    wait_for_empty_books()
    complete = sum(int(job["peak_bytes"]) == 80 * MIB for job in recorded())
    print(f"{STEPS} jobs of one step, 8 at a time, in {time.monotonic() - began:.1f} s: "
          f"{limited} were held to their limit, the history has {complete}, and the books are at zero")


if __name__ == "__main__":
    measure_start("A step that opens the job", "node1", SHARDS)
    measure_start("A step that joins it", "node1", SHARDS, beside_a_step=True)
    measure_start("A step that joins it, under proctrack/cgroup", "node2", SHARDS)
    measure_start("A step with no GPU", "node1")
    come_and_go()
