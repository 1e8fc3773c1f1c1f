"""Checks the module on NumPy's arrays, and on PyTorch's tensors if that has a GPU. With --time it measures a call too.

    cargo build --release --package torch-op
    python3 examples/torch-op/check.py target/release/libtorch_op.so
"""

import argparse
import importlib.machinery
import importlib.util
import statistics
import time
import weakref
from collections.abc import Callable
from types import ModuleType

import numpy as np

# About 50 ms of a GPU's clock: long enough for anything that fails to wait to get ahead.
SLOW = 100_000_000


def load(path: str) -> ModuleType:
    loader = importlib.machinery.ExtensionFileLoader("torch_op", path)
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader("torch_op", loader))
    loader.exec_module(module)
    return module


def refuses(text: str, call: Callable[[], None]) -> None:
    try:
        call()
    except (RuntimeError, ValueError) as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"nothing said {text!r}")


def check_numpy(op: ModuleType) -> None:
    x, y = np.arange(12, dtype=np.float32).reshape(3, 4), np.ones((4, 6), np.float32)
    expected = y.copy()
    expected[:, 1::2] += 2 * x.T
    op.saxpy(2, x.T, y[:, 1::2])
    assert (y == expected).all()

    x.flags.writeable = False
    op.saxpy(1, x[0], y[:, 0])
    assert (y[:, 0] == 1 + x[0]).all()
    refuses("read-only", lambda: op.saxpy(1, y[:, 0], x[0]))
    refuses("of float32, and is of float64", lambda: op.saxpy(1, np.ones(6), y[0]))
    refuses("make it contiguous", lambda: op.saxpy(1, y[0, ::-1], y[1]))
    refuses("overlaps", lambda: op.saxpy(1, y[0, :3], y[0, 1:4]))
    refuses("shapes differ", lambda: op.saxpy(1, x, y))

    still_there = weakref.ref(y)
    op.saxpy(1, x[0], y[:, 0])
    del y
    op.synchronize()
    assert still_there() is None

    assert (np.from_dlpack(op.Ramp("cpu", 3, 4)) == x).all()
    print("NumPy: ok")


def check_torch(op: ModuleType, torch: ModuleType) -> None:
    size = 1 << 20
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream()]:
        with torch.cuda.stream(stream):
            # The first round loads every kernel, for which a driver may wait until the GPU is idle.
            for is_warm in [False, True]:
                x, y = torch.zeros(size, device="cuda"), torch.ones(size, device="cuda")
                # A slow producer: without a wait, the operation would read zeros.
                torch.cuda._sleep(SLOW)
                x += 3
                torch.ops.anabranch.saxpy(2.0, x, y)
                assert not (is_warm and stream.query()), "the call has waited for the GPU"
                # The next thing on the stream: without a wait, it would find the ones.
                seen = y.clone()
                # A slow consumer: without a wait, the second call would get ahead of its copy.
                torch.cuda._sleep(SLOW)
                seen_late = y.clone()
                op.saxpy(1, x, y)
                x.zero_()
                assert [(it == value).all() for it, value in [(seen, 7), (seen_late, 7), (y, 10)]] == [True] * 3

            # A tensor of ours is not reused while PyTorch still has work on it.
            ramp = torch.from_dlpack(op.Ramp("cuda", 1024, 1024))
            torch.cuda._sleep(SLOW)
            doubled = ramp.T * 2
            ramp.zero_()
            del ramp
            other = torch.from_dlpack(op.Ramp("cuda", 1024, 1024))
            expected = torch.arange(size, device="cuda").reshape(1024, 1024)
            assert (doubled == 2 * expected.T).all() and (other == expected).all()
            op.saxpy(-2, other.T[::2], doubled[::2])
            assert (doubled[::2] == 0).all() and (doubled[1::2] == 2 * expected.T[1::2]).all()
    refuses("is on cpu:0", lambda: op.saxpy(1, torch.ones(size), y))
    op.synchronize()
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}: ok")


def time_calls(op: ModuleType, torch: ModuleType) -> None:
    """Prints the median time of a call, over alternating rounds that each end with a wait for the GPU."""
    x, y, calls = torch.ones(1024, device="cuda"), torch.zeros(1024, device="cuda"), 2000
    ways = {
        "PyTorch's own add_": lambda: y.add_(x, alpha=2.0),
        "saxpy": lambda: op.saxpy(2.0, x, y),
        "saxpy through torch.ops": lambda: torch.ops.anabranch.saxpy(2.0, x, y),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(16):
        for name, call in ways.items():
            start = time.perf_counter()
            for _ in range(calls):
                call()
            torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / calls)
    assert (y == 2 * calls * 16 * len(ways)).all()
    for name, rounds in times.items():
        print(f"{name:<26}{statistics.median(rounds[1:]) * 1e6:6.1f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("module", help="the library that Cargo has built")
    parser.add_argument("--time", action="store_true", help="measure a call beside PyTorch's own")
    arguments = parser.parse_args()
    op = load(arguments.module)
    check_numpy(op)

    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch is None or not torch.cuda.is_available():
        print("PyTorch: ignored, for want of it or of a GPU")
        return
    operators = torch.library.Library("anabranch", "DEF")
    operators.define("saxpy(float a, Tensor x, Tensor(a!) y) -> ()")
    operators.impl("saxpy", op.saxpy, "CompositeExplicitAutograd")
    check_torch(op, torch)
    if arguments.time:
        time_calls(op, torch)


if __name__ == "__main__":
    main()
