"""The kernels as nvcc compiled them."""

import os
import re

from harness import ROOT, run


def by_kernel(flag):
    dump = run([ROOT / "tests/support/cuobjdump.sh", flag, os.environ["CUDA_MODULE"]]).stdout
    pieces = re.split(r"Function[ :]+(\w+)", dump)
    kernels = list(zip(pieces[1::2], pieces[2::2]))
    assert len(kernels) > 50
    return kernels


def test_no_kernel_spills_or_uses_a_stack():
    usage = by_kernel("--dump-resource-usage")
    assert [name for name, used in usage if not re.search("STACK:0 .*LOCAL:0 ", used)] == []


def test_elementwise_kernels_move_four_floats_at_a_time():
    vectorised = [each for each in by_kernel("--dump-sass") if "run_vectors" in each[0]]
    for wanted in ("Adam", "SgdFamily", "ReluFunction", "batch_norm", "Shortcut"):
        assert any(wanted in name for name, _ in vectorised), wanted
    for name, code in vectorised:
        assert re.search(r"LDG\S*\.128", code), name
        assert {".128" in store for store in re.findall(r"STG\S*", code)} == {True}, name
