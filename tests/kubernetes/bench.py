#!/usr/bin/python3 -B
"""The figures of docs/kubernetes.md: 100 pods come and go on one node of a real cluster, one after another.

Usage: bench.py PROGRAM_DIRECTORY LIBRARY_DIRECTORY
"""

import json
import re
import statistics
import sys

from lab import Lab, eventually, request

PODS = 100
# It stands in for the OCI hook on the node, and notes when each real run of that began and ended.
TIMED_HOOK = """#!/bin/bash
began=$EPOCHREALTIME
"$0.real" "$@" || exit
echo "$began $EPOCHREALTIME" >>/run/hook-times
"""


def time_the_hook(lab):
    hook = lab.on_node("node1", "/var/lib/gpubudget-kubernetes/gpubudget-oci-hook")
    hook.rename(f"{hook}.real")
    hook.write_text(TIMED_HOOK)
    hook.chmod(0o755)


def hook_seconds(lab):
    lines = lab.on_node("node1", "/run/hook-times").read_text().splitlines()
    return [float(ended) - float(began) for began, ended in map(str.split, lines)]


def seconds_preparing(lab):
    """What the kubelet has spent in all its calls of NodePrepareResources, by its own metrics."""
    metrics = lab.kubectl("get", "--raw", "/api/v1/nodes/node1/proxy/metrics")
    return float(
        re.search(r"^dra_grpc_operations_duration_seconds_sum.*/NodePrepare.* (\S+)$", metrics, re.M)[1]
    )


def driver_memory(lab):
    pid = lab.run("sh", "-c", "grep -l '^gpubudget-dra' /proc/[0-9]*/comm | cut -d/ -f3").split()
    return [lab.run("grep", "VmHWM", f"/proc/{each}/status").split(":")[1].strip() for each in pid]


def report(what, seconds):
    median, high = (1000 * statistics.quantiles(seconds, n=20)[i] for i in (9, 18))
    print(f"{what}: median {median:.1f} ms, 95th percentile {high:.1f} ms, most {1000 * max(seconds):.1f} ms")


def main():
    with Lab(*sys.argv[1:3]) as lab:
        lab.install()
        time_the_hook(lab)
        totals = [0.0]
        for number in range(PODS):
            pod = lab.start_pod(f"pod-{number}", request("512Mi"))
            assert [pod.ask("primary c"), pod.ask("alloc a 512M")] == ["ok", "ok"]
            totals.append(seconds_preparing(lab))
            pod.delete()
            eventually("the books at zero", lambda: not lab.leftovers())
        print(f"{PODS} pods each took the whole card, and the books were at zero after each")
        preparing = [after - before for before, after in zip(totals, totals[1:])]
        hooks = hook_seconds(lab)
        assert len(hooks) == PODS
        report("NodePrepareResources", preparing)
        report("The OCI hook", hooks)
        report("Both", [a + b for a, b in zip(preparing, hooks)])
        print("The drivers' peak resident memory:", ", ".join(driver_memory(lab)))
        one = lab.get("resourceslice", "gpubudget-node1", "--show-managed-fields")
        sizes = (len(json.dumps(part, separators=(",", ":"))) for part in (one, one["spec"]["devices"][-1]))
        print("As JSON, a slice of two cards has {} bytes, and each card {}".format(*sizes))


if __name__ == "__main__":
    main()
