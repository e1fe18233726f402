"""What the CUDA hooks cost on a real GPU, as ratios to the same program with no hooks.

The contestants take turns, so that drift falls on all alike. "bare again" has no hooks either,
and shows the noise. Each ratio is a median, and its spread is that median's 95% confidence interval.
"""

import argparse
import itertools
import math
import os
import random
import re
import statistics
import time
from pathlib import Path

from rig import BIN, Rig, workload

PROBE = [BIN / "bench-cuda-probe"]
CALLS = {
    "cuMemGetInfo": "free-memory 200",
    "cuMemAlloc and cuMemFree, 4 KiB": "pairs 4096 500",
    "cuMemAlloc and cuMemFree, 64 MiB": "pairs 64M 10",
    "cuMemAllocAsync and cuMemFreeAsync, 4 KiB, created stream": "pairs 4096 1000 created",
    "cuMemAllocAsync and cuMemFreeAsync, 4 KiB, legacy stream": "pairs 4096 1000 legacy",
    "cuMemAllocAsync and cuMemFreeAsync, 4 KiB, per-thread stream": "pairs 4096 1000 per-thread",
}


def contestants(rig, options):
    """How each one starts a command."""
    all_of_them = {
        "bare": rig.bare,
        "bare again": rig.bare,
        "gpubudget": lambda command, **more: rig.governed(["--limit", "8GiB"], command, **more),
    }
    if options.profile:
        files = (rig.folder / f"{number}.json" for number in itertools.count())
        all_of_them["profiled"] = lambda command, **more: rig.governed(
            ["--limit", "8GiB", "--profile", next(files)], command, **more
        )
    if options.peer:
        environment = dict(setting.split("=", 1) for setting in options.peer_env)
        environment["LD_PRELOAD"] = os.path.abspath(options.peer)
        all_of_them["peer"] = lambda command, **more: rig.bare(command, **environment, **more)
    return all_of_them


def in_any_order(named):
    return random.sample(list(named.items()), len(named))


def confidence_interval(values):
    """For their median, from order statistics, so it assumes no distribution."""
    ordered = sorted(values)
    outside = max(math.floor((len(ordered) - 1.96 * math.sqrt(len(ordered))) / 2) - 1, 0)
    return ordered[outside], ordered[-1 - outside]


def show(title, samples, unit, nanoseconds):
    print(title)
    for name, values in samples.items():
        rounds = list(zip(values, samples["bare"], strict=True))
        ratios = [value / bare for value, bare in rounds]
        low, high = confidence_interval(ratios)
        more = statistics.median(value - bare for value, bare in rounds) / nanoseconds
        median = statistics.median(values) / nanoseconds
        ratio = f"{statistics.median(ratios):.4f}x ({low:.4f} to {high:.4f})"
        print(f"  {name:<11}{median:10.3f} {unit}  {ratio}{more:+10.3f} {unit}", flush=True)


def time_starts(starters, rounds):
    samples = {name: [] for name in starters}
    for _ in range(rounds):
        for name, start in in_any_order(starters):
            began = time.perf_counter_ns()
            program = start(PROBE)
            program.hear()
            samples[name].append(time.perf_counter_ns() - began)
            program.finish()
    return samples


def time_requests(starters, command, requests, launches, rounds, **environment):
    """One process can be luckier than another for life, so of several launches each gives one sample."""
    samples = {request: {name: [] for name in starters} for request in requests}
    core = max(os.sched_getaffinity(0))
    for _ in range(launches):
        programs = {name: start(command, **environment) for name, start in in_any_order(starters)}
        for program in programs.values():
            program.hear()
            if command is PROBE:
                os.sched_setaffinity(int(program.ask("pid")), {core})
        for request in requests:
            for program in programs.values():
                program.ask(request)
            times = {name: [] for name in programs}
            for _ in range(rounds):
                for name, program in in_any_order(programs):
                    times[name].append(float(program.ask(request)))
            for name, each in times.items():
                samples[request][name] += [statistics.median(each)] if launches > 1 else each
        for program in programs.values():
            program.finish()
    return samples.values()


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


def time_parking(rig, size, rounds):
    """From the command to its answer, so with the daemon's part. The baseline is the driver's own calls."""
    bare, governed = rig.bare(PROBE), rig.governed(["--name", "parked"], PROBE)
    for program in (bare, governed):
        program.hear()
        if program.ask(f"hold {size}") != "ok":
            raise MemoryError(size)
    samples = {verb: {"bare": [], "gpubudget": []} for verb in ("park", "wake")}
    job, pid = rig.job("parked")["id"], governed.ask("pid")
    resident = {"at first": resident_mib(pid)}
    for _ in range(rounds):
        for verb, call in (("park", "checkpoint"), ("wake", "restore")):
            samples[verb]["bare"].append(float(bare.ask(call)))
        for verb in samples:
            began = time.perf_counter_ns()
            rig.command(verb, str(job))
            samples[verb]["gpubudget"].append(time.perf_counter_ns() - began)
            resident[f"after the last {verb}"] = resident_mib(pid)
    print("Host memory:", ", ".join(f"{size} MiB {when}" for when, size in resident.items()))
    for program in (bare, governed):
        program.finish()
    return samples.values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["start", "alloc", "torch"], help="also launch, park")
    parser.add_argument("--park", metavar="MiB", type=int, help="turn parking on, and give `park` this size")
    parser.add_argument("--launches", type=int, default=60, help="of each contestant, for launch and alloc")
    parser.add_argument("--profile", action="store_true", help="add a column for `run --profile`")
    parser.add_argument("--peer", metavar="LIBRARY", help="another preload library to compare with")
    parser.add_argument("--peer-env", metavar="NAME=VALUE", action="append", default=[])
    options = parser.parse_args()
    if "park" in options.parts and not options.park:
        parser.error("park needs --park")
    budget = f"{options.park + 1024}MiB" if options.park else "16GiB"
    with Rig(budget, *(["--park", "50%"] if options.park else [])) as rig:
        starters = contestants(rig, options)
        print(rig.device["name"])
        # With no context at all on the card, the driver would set it up anew for each program.
        rig.bare(PROBE).hear()
        if "start" in options.parts:
            show("From launch to the first allocation", time_starts(starters, 15), "ms", 1e6)
        if "launch" in options.parts:
            (launches,) = time_requests(starters, PROBE, ["launches 500"], options.launches, 21)
            show("An empty kernel launch", launches, "us", 1e3)
        if "alloc" in options.parts:
            timings = time_requests(starters, PROBE, list(CALLS.values()), options.launches, 11)
            for title, samples in zip(CALLS, timings, strict=True):
                show(title, samples, "us", 1e3)
        if "park" in options.parts:
            for title, samples in zip(("Parking", "Waking"), time_parking(rig, options.park << 20, 5), strict=True):
                show(f"{title} {options.park} MiB", samples, "s", 1e9)
        if "torch" in options.parts:
            for allocator in ("backend:native", "backend:cudaMallocAsync"):
                command = workload("torch_steps")
                (steps,) = time_requests(starters, command, ["4"], 1, 25, PYTORCH_CUDA_ALLOC_CONF=allocator)
                show(f"A PyTorch training step, {allocator}", steps, "ms", 1e6)


if __name__ == "__main__":
    main()
