"""Ordinary uses of the frameworks, which know nothing of gpubudget: workloads.py NAME.

Each prints its findings as a line of JSON, and then holds its memory until it reads a line.
"""

import ctypes
import json
import os
import sys
import time

BLOCK = 64 << 20
NO_LIMIT_APPLIES = 8 << 30


def report(**findings):
    print(json.dumps({"pid": os.getpid(), **findings}), flush=True)
    sys.stdin.readline()


def fill(allocate, error):
    blocks = []
    try:
        while len(blocks) * BLOCK < NO_LIMIT_APPLIES:
            blocks.append(allocate())
    except error:
        return blocks
    raise AssertionError("nothing was refused")


def torch_fill():
    import torch

    def allocate():
        return torch.ones(BLOCK, dtype=torch.uint8, device="cuda")

    def multiply():
        square = torch.ones(8192, 8192, device="cuda")
        return (square @ square)[0, 0].item()

    # cuBLAS allocates for itself at its first use, and cannot have what PyTorch's own allocators cache.
    if torch.cuda.get_allocator_backend() == "native":
        multiply()
    blocks = fill(allocate, torch.OutOfMemoryError)
    torch.cuda.synchronize()
    report(
        got=len(blocks) * BLOCK,
        total=torch.cuda.mem_get_info()[1],
        device_total=torch.cuda.get_device_properties(0).total_memory,
    )
    blocks.clear()
    report(corner=multiply(), got=len(fill(allocate, torch.OutOfMemoryError)) * BLOCK)


def torch_start_then_fill():
    import torch

    def allocate():
        return torch.ones(BLOCK, dtype=torch.uint8, device="cuda")

    report(first=allocate()[0].item())
    blocks = fill(allocate, torch.OutOfMemoryError)
    report(got=len(blocks) * BLOCK, total=torch.cuda.mem_get_info()[1])


def torch_hold():
    import torch

    held = torch.ones(3 << 30, dtype=torch.uint8, device="cuda")
    report(last=held[-1].item())


def torch_keep():
    import torch

    return torch.empty(1 << 30, dtype=torch.uint8, device="cuda")


def torch_train():
    import torch
    from torch import nn

    def losses(mode):
        torch.manual_seed(1)
        data = torch.utils.data.TensorDataset(torch.randn(1024, 256), torch.randn(1024, 16))
        loader = torch.utils.data.DataLoader(data, batch_size=64, num_workers=2, pin_memory=True)
        model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 16)).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        if mode == "compiled":
            model = torch.compile(model)
        elif mode == "graphed":
            model = torch.cuda.make_graphed_callables(model, (torch.randn(64, 256, device="cuda"),))
        history = []
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs.cuda()), targets.cuda())
            loss.backward()
            optimizer.step()
            history.append(loss.item())
        return history

    torch.use_deterministic_algorithms(True)
    report(losses={mode: losses(mode) for mode in ("eager", "compiled", "graphed")})


def torch_epochs():
    """Answers each line with an epoch's losses. Each step gives its memory back, and takes it anew."""
    import torch
    from torch import nn

    torch.use_deterministic_algorithms(True)
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    def step(rows):
        torch.cuda.empty_cache()
        batch = torch.randn(rows, 1024, device="cuda")
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(batch), batch)
        loss.backward()
        optimizer.step()
        return loss.item()

    for line in sys.stdin:
        print(json.dumps({"pid": os.getpid(), "losses": [step(int(line)) for _ in range(50)]}), flush=True)


def torch_steps():
    """Answers each line with the nanoseconds of a training step of a small transformer."""
    import torch
    from torch import nn

    layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
    model = nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(32, 256, 512, device="cuda")

    def step():
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    step()
    print("ready", flush=True)
    for line in sys.stdin:
        count = int(line)
        start = time.perf_counter_ns()
        for _ in range(count):
            step()
        print((time.perf_counter_ns() - start) / count, flush=True)


def jax_preallocate():
    import jax
    import jax.numpy as jnp

    square = jnp.ones((4096, 4096))
    corner = float((square @ square)[0, 0])
    report(corner=corner, pool=jax.devices("gpu")[0].memory_stats()["bytes_limit"])


def cupy_fill():
    import cupy

    blocks = fill(lambda: cupy.ones(BLOCK, dtype=cupy.uint8), cupy.cuda.memory.OutOfMemoryError)
    cupy.cuda.Device().synchronize()
    report(got=len(blocks) * BLOCK, total=cupy.cuda.Device().mem_info[1])


def obey(**commands):
    """Answers each line, a command and a number, with "ok" or the name of the exception."""
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        command, number = line.split()
        try:
            commands[command](int(number))
            print("ok", flush=True)
        except Exception as error:
            print(type(error).__name__, *str(error).splitlines()[:1], flush=True)


def torch_blocks():
    import torch

    def allocate(mib):
        return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")

    def borrow(mib):
        with torch.cuda.stream(torch.cuda.Stream()):  # what is cached for one stream serves no other
            allocate(mib)

    held = [allocate(2)]
    obey(hold=lambda mib: held.append(allocate(mib)), borrow=borrow, raw=allocate_directly)


def cupy_blocks():
    import cupy

    def allocate(mib):
        return cupy.empty(mib << 20, dtype=cupy.uint8)

    held = [allocate(2)]
    obey(
        hold=lambda mib: held.append(allocate(mib)),
        borrow=allocate,
        raw=lambda mib: held.append(cupy.cuda.Memory(mib << 20)),
    )


def allocate_directly(mib):
    """As a library beside the framework would, with no second attempt."""
    address = ctypes.c_uint64()
    if status := ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(mib << 20)):
        raise MemoryError(status)


def cupy_limits():
    import cupy
    from cupy.cuda import runtime

    source = 'extern "C" __global__ void use(void** out) { *out = malloc(1024); printf("%.0s", ""); }'

    def use_heap(_):
        cupy.RawKernel(source, "use")((1,), (1,), (cupy.zeros(1, dtype=cupy.uint64),))
        runtime.deviceSynchronize()

    obey(
        heap=lambda size: runtime.deviceSetLimit(runtime.cudaLimitMallocHeapSize, size),
        stack=lambda size: runtime.deviceSetLimit(runtime.cudaLimitStackSize, size),
        printf=lambda size: runtime.deviceSetLimit(runtime.cudaLimitPrintfFifoSize, size),
        use=use_heap,
    )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
