"""What a steady step may ask of a GPU, as the emulator counts it."""

import numpy as np
import pytest
from harness import impala, state_bits
from test_emulated_gpus import JOBS, extra_counts, on_gpus

IMAGES = ("--data", "synthetic:images,rows=800,side=8")
NETS = {
    "mlp": ("--data", "synthetic:classification,rows=800", "--model", "mlp:8,8"),
    "conv": (*IMAGES, "--model", "conv:4:3,relu,maxpool:2,dropout:0.1", "--augment", "crop,flip"),
    "normalised": (*IMAGES, "--model", "conv:4:3:2,batchnorm,relu,layernorm"),
    "sparse": ("--data", "synthetic:sparse,rows=800,features=300", "--model", "mlp:4"),
}


@pytest.mark.parametrize("net", NETS)
def test_a_steady_step_on_a_replica_is_one_graph_launch(tmp_path, net):
    """But for reports, which come by the clock and each fetch a verdict and the scores."""
    more = extra_counts(tmp_path, 50, 250, *NETS[net], "--batch", 2, "--clip-norm", 1)
    reports, rest = divmod(more["bytes_to_host"], 16 + 32 * 32)
    assert rest == 0 and more["host_waits"] <= 4 * abs(reports) + 8, more
    # The step after a report differs, and becomes a graph only when it is seen a third time.
    assert abs(more["graph_launches"] - 200) <= 4 and more["kernels"] > 3 * 200, more
    assert more["launches"] <= 200 + 2 * abs(reports) + more["kernels"] / 25, more
    assert more["mallocs"] == more["bytes_to_device"] == 0, more
    assert more["pageable_async_copies"] == reports, more


@pytest.mark.parametrize("job", JOBS)
def test_graphs_change_no_bit(tmp_path, job):
    _, (graphs,) = on_gpus(tmp_path / "graphs", *JOBS[job])
    _, (plain,) = on_gpus(tmp_path / "plain", *JOBS[job], env={"EMULATED_FAULT": "no_capture"})
    assert graphs["graph_launches"] > 5 and plain["graph_launches"] == 0
    assert state_bits(tmp_path / "graphs") == state_bits(tmp_path / "plain")


@pytest.mark.parametrize(
    "job",
    [
        "--data synthetic:classification,rows=4096,features=4 --model mlp:4 --batch 4096",
        "--data synthetic:classification,rows=8,features=300 --model mlp:1000 --clip-norm 1",
        "--data synthetic:classification,rows=8,features=4 --model dense:4000,layernorm",
        "--data synthetic:images,rows=128,side=16 --model conv:2:3,batchnorm,relu,maxpool:2",
        "--data synthetic:sparse,rows=2048,features=300 --model mlp:2 --batch 2048",
    ],
)
def test_no_thread_loops_over_a_whole_batch_or_layer(tmp_path, job):
    _, (counts,) = on_gpus(tmp_path / "run", *job.split(), "--steps", 1, "--device", "cuda")
    assert 0 < counts["longest_loop"] <= 256


def test_nor_over_the_classes(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((1000, 2), np.float32))
    np.save(tmp_path / "y.npy", np.arange(1000))
    data = (
        "--data",
        tmp_path / "x.npy",
        "--labels",
        tmp_path / "y.npy",
        "--task",
        "classification",
    )
    _, (counts,) = on_gpus(tmp_path / "run", *data, "--model", "softmax", "--steps", 1)
    assert 0 < counts["longest_loop"] <= 256


def test_an_impala_update_waits_once(tmp_path):
    flags = ("--env", "pong", "--frame-size", 12, "--unroll", 3, "--batch", 2, "--model", "mlp:4")
    more = extra_counts(tmp_path, 10, 50, *flags, job=impala, ranks=2)
    assert more["host_waits"] + more["event_waits"] <= 40 + 4, more
    assert more["pageable_async_copies"] == more["mallocs"] == 0, more


def test_actors_can_infer_on_a_gpu(tmp_path):
    flags = ("--env", "cartpole", "--batch", 16, "--target-return", 60)
    result, counts = on_gpus(
        tmp_path / "run", *flags, "--actor-device", "cuda", job=impala, ranks=3
    )
    assert result.summary["status"] == "target_reached" and result.summary["gpu_learners"] == 1
    assert sum(count["graph_launches"] > 0 for count in counts) == 3


def test_actors_without_a_gpu_are_refused(tmp_path):
    flags = ("--env", "cartpole", "--actor-device", "cuda")
    env = {"EMULATED_FAULT": "no_device"}
    result, _ = on_gpus(tmp_path / "run", *flags, job=impala, ranks=2, env=env, status=2)
    assert "--actor-device" in result.error and "there is no CUDA device" in result.error
