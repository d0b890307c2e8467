"""The real program on emulated GPUs, against its own runs on the CPU."""

import json
import os
import re

import numpy as np
import pytest
from harness import (
    DROVER,
    MPIEXEC,
    TOY,
    check_same_model,
    command,
    impala,
    run,
    saved_step,
    state_bits,
    train,
    write_libsvm,
)
from scripts import TORCH_PYTHON
from test_recommenders import with_tags, write_csv
from test_scaling import fields
from test_targets import W, X, saved

GPUS = {"DROVER_CUDA_MODULE": os.environ["EMULATED_MODULE"], "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
COMMON = ("--batch", 25, "--epochs", 2, "--optimizer", "nesterov", "--clip-norm", 1, "--threads", 1)
# On 4 workers, 200 rows make equal batches; 203 end each pass with batches of 1, 1, 1 and 0.
MLP = ("--model", "dense:200,relu,dropout:0.1,dense:190,tanh", *COMMON)
JOBS = {
    "equal": ("--data", "synthetic:classification,rows=200,classes=3", *MLP),
    "unequal": ("--data", "synthetic:classification,rows=203,classes=3", *MLP),
    "conv": (
        "--data",
        "synthetic:images,rows=203,side=9",
        "--model",
        "pad:1,conv:5:3:2:1,tanh,maxpool:2",
        *COMMON,
    ),
    "sparse": ("--data", "synthetic:sparse,rows=203,features=300", "--model", "mlp:7", *COMMON),
}


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    """The run of a job with bsp on 4 CPU workers, or on 1."""
    folder = tmp_path_factory.mktemp("cpu")

    def reference(job, ranks=5):
        out = folder / f"{job}-{ranks}"
        if not out.exists():
            train(out, *JOBS[job], "--sync", "bsp", "--device", "cpu", ranks=ranks)
        return out

    return reference


def on_gpus(out, *flags, env=None, job=train, **options):
    """The result, and the emulator's counts for each process."""
    counts = out.with_name(f"{out.name}-counts")
    counts.mkdir(parents=True, exist_ok=True)
    result = job(out, *flags, env=GPUS | {"EMULATED_STATS": str(counts)} | (env or {}), **options)
    if result.status != 0:  # The launcher may have killed a rank while it wrote them.
        return result, []
    return result, [json.loads(path.read_text()) for path in counts.iterdir()]


def extra_counts(tmp_path, few, many, *flags, **options):
    """What `many` steps ask of all the GPUs beyond what `few` do."""
    flags += ("--checkpoint-every", 3600)  # One moves data, and a slow run would be due for it.
    counts = []
    for steps in (few, many):
        _, each = on_gpus(tmp_path / str(steps), *flags, "--steps", steps, **options)
        counts.append({key: sum(one[key] for one in each) for key in each[0] if key != "uuid"})
    return {key: counts[1][key] - counts[0][key] for key in counts[0]}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("ranks", "flags"), [(4, "--sync allreduce"), (6, "--sync bsp --servers 2 --group-size 2")]
)
def test_nccl_matches_the_cpu(tmp_path, on_cpu, job, ranks, flags):
    result, counts = on_gpus(tmp_path / "run", *JOBS[job], *flags.split(), ranks=ranks)
    assert "through NCCL" in result.stderr and result.summary["gpu_workers"] == 4
    assert len({count["uuid"] for count in counts if count["collectives"] > 0}) == 4
    check_same_model(tmp_path / "run", on_cpu(job))


@pytest.mark.parametrize(
    ("ranks", "flags", "visible", "said"),
    [
        (5, "--sync bsp", "0,1,2,3", "1 group through NCCL"),
        (5, "--sync bsp --group-size 1", "0,1,2,3", "worker 3  "),
        (4, "--sync allreduce", "0,1", "so their group reduces through MPI instead of NCCL"),
        (5, "--sync bsp", "2", "share"),
        (4, "--sync allreduce --workers-per-gpu 1", "0,1", "has no GPU, but others do"),
        (5, "--sync bsp --workers-per-gpu 1", "0,1", "cpu for rank 3"),
    ],
    ids=["by-host", "alone", "shared", "all-on-one", "mixed-allreduce", "mixed"],
)
def test_other_layouts_match_the_cpu(tmp_path, on_cpu, ranks, flags, visible, said):
    env = {"CUDA_VISIBLE_DEVICES": visible}
    result, _ = on_gpus(tmp_path / "run", *JOBS["unequal"], *flags.split(), ranks=ranks, env=env)
    assert said in result.stderr
    check_same_model(tmp_path / "run", on_cpu("unequal"))


@pytest.mark.parametrize(
    ("job", "flags", "ranks"),
    [
        ("unequal", "--algorithm olp-sgd --local-steps auto:2 --group-size 2", 5),
        ("unequal", "--algorithm olp-sgd --local-steps auto:2", None),
        ("unequal", "--algorithm fedprox --local-steps 3 --sync allreduce", 3),
        ("unequal", "--algorithm fedavg --local-steps 2 --clients 9 --select random", 3),
        ("conv", "--algorithm fedbuff --local-steps 2 --clients 9 --select random", None),
        ("conv", "--algorithm fedyogi --local-steps 3", None),
        ("conv", "--algorithm mllib-sgd --l1 1e-4", 3),
        ("conv", "--sync bsp --optimizer sgd --compress topk:0.5", None),
        ("sparse", "--sync bsp --model fm:3 --epsilon 0.01 --l2 1e-3", 4),
        ("sparse", "--sync bsp --model softmax --optimizer ftrl", None),
    ],
)
def test_algorithms_and_tables_match_the_cpu(tmp_path, job, flags, ranks):
    flags = (*JOBS[job][:4], "--batch", 25, "--steps", 7, "--lr", 0.03, *flags.split())
    cpu = train(tmp_path / "cpu", *flags, "--device", "cpu", ranks=ranks).summary
    result, counts = on_gpus(tmp_path / "gpu", *flags, "--device", "cuda", ranks=ranks)
    assert result.summary["gpu_workers"] == cpu["workers"] and counts[0]["launches"] > 0
    assert result.summary["test_loss"] == pytest.approx(cpu["test_loss"], rel=1e-5)
    check_same_model(tmp_path / "gpu", tmp_path / "cpu")


@pytest.mark.parametrize("model", ["deepfm:3:5", "dlrm:3:5", "mlp:5"])
def test_dense_layers_over_a_table_match_the_cpu(tmp_path, model):
    flags = ("--data", write_csv(tmp_path / "data.csv", **with_tags(90)), "--model", model)
    flags += (
        "--id-columns",
        "user,item,tags",
        "--sync",
        "bsp",
        "--optimizer",
        "sgd",
        "--batch",
        10,
    )
    flags += ("--steps", 20, "--test-split", 0.2)
    cpu = train(tmp_path / "cpu", *flags, "--device", "cpu", ranks=3).summary
    gpu = on_gpus(tmp_path / "gpu", *flags, "--device", "cuda", ranks=3)[0].summary
    assert gpu["gpu_workers"] == 2 and gpu["test_loss"] == pytest.approx(cpu["test_loss"], rel=1e-5)
    check_same_model(tmp_path / "gpu", tmp_path / "cpu")


def test_groups_on_gpus_are_chosen_and_cancelled_whole(tmp_path):
    flags = ("--sync", "bsp", "--group-size", 2, "--participants", 1, "--overcommit", 2)
    summary = on_gpus(tmp_path / "run", *JOBS["equal"], *flags, ranks=5)[0].summary
    assert (summary["steps"], summary["samples"], summary["groups"]) == (8, 400, 2)
    scored = ("evaluate", "--checkpoint", tmp_path / "run", *JOBS["equal"][:2], "--device", "cuda")
    assert run(command(*scored, ranks=2), env=GPUS).summary["test_loss"] == pytest.approx(
        summary["test_loss"]
    )


def test_ranks_that_each_see_one_gpu_as_number_0(tmp_path):
    own_gpu = 'CUDA_VISIBLE_DEVICES=$((2 - ${OMPI_COMM_WORLD_RANK:-$PMI_RANK})) exec "$@"'
    argv = [MPIEXEC, "-n", "3", "sh", "-c", own_gpu, "sh", DROVER, "train", "--out", tmp_path, *TOY]
    log = run([*argv, "--sync", "allreduce", "--steps", "3"], env=GPUS).stderr
    assert len(set(re.findall(r"GPU-\w+", log))) == 3 and "through NCCL" in log


def test_instances_of_one_card_are_dealt_apart_and_do_not_use_nccl(tmp_path, on_cpu):
    flags = (*JOBS["equal"], "--sync", "allreduce")
    result, counts = on_gpus(tmp_path / "run", *flags, ranks=4, env={"EMULATED_MIG": "2"})
    assert len({count["uuid"] for count in counts}) == 4
    assert "are MIG instances of one card" in result.stderr
    check_same_model(tmp_path / "run", on_cpu("equal"))


def test_a_worker_on_one_core_lets_nccls_threads_run_and_is_told_of_its_binding(tmp_path):
    core = str(min(os.sched_getaffinity(0)))
    argv = [MPIEXEC, "-n", "2", "taskset", "-c", core, DROVER, "train", "--out", tmp_path / "run"]
    env = GPUS | {"EMULATED_STATS": str(tmp_path)}
    log = run([*argv, *TOY, "--sync", "allreduce", "--steps", "100"], env=env).stderr
    assert ("--bind-to none" in log) == (len(os.sched_getaffinity(0)) > 1)
    counts = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert len(counts) == 2
    assert all(count["early_polls"] < 200 * count["collectives"] for count in counts), counts


@pytest.mark.parametrize("flags", ["--group-size 1", "", "--sync allreduce"])
def test_the_conv_net_trains_saves_and_ends_at_once(tmp_path, flags):
    """A job whose members do not leave NCCL together ends only at --timeout, or never."""
    job = (
        "--data",
        "synthetic:images,rows=40,classes=2",
        "--model",
        "cnn",
        "--batch",
        2,
        "--steps",
        4,
    )
    job += ("--device", "cuda", "--timeout", 1e6, "--stall-timeout", 1e7, *flags.split())
    five = {"EMULATED_GPUS": "5", "CUDA_VISIBLE_DEVICES": "0,1,2,3,4"}
    result, _ = on_gpus(tmp_path / "run", *job, ranks=5, env=five)
    assert saved_step(tmp_path / "run") == result.summary["steps"] == 4
    assert ("through NCCL" in result.stderr) == (flags != "--group-size 1")


def test_a_checkpoint_moves_between_devices(tmp_path, on_cpu):
    on_gpus(tmp_path / "run", *JOBS["conv"], "--sync", "bsp", "--steps", 5)
    train(tmp_path / "run", "--resume", "--epochs", 2, "--steps", 11, "--device", "cpu")
    result, _ = on_gpus(tmp_path / "run", "--resume", "--epochs", 2, "--device", "cuda", ranks=2)
    assert result.summary["gpu_workers"] == 1
    check_same_model(tmp_path / "run", on_cpu("conv", None))


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_step_on_a_replica_stays_on_the_gpu(tmp_path, ranks):
    """But for reports, which come by the clock, more steps cost the host nothing."""
    flags = ("--data", "synthetic:classification,rows=2000", "--model", "mlp:4", "--batch", 1)
    more = extra_counts(tmp_path, 100, 900, *flags, "--sync", "allreduce", ranks=ranks)
    assert more["gemms"] >= 800 * 5 and more["mallocs"] == more["bytes_to_device"] == 0
    # A report fetches a verdict of 16 bytes, and 32 bytes of score for each of 32 rows.
    reports, rest = divmod(more["bytes_to_host"], 16 + 32 * 32)
    assert rest == 0 and more["host_waits"] <= 4 * abs(reports) + 8


def test_buckets_leave_for_the_servers_on_a_second_stream(tmp_path):
    result, (counts,) = on_gpus(tmp_path / "run", *JOBS["equal"], ranks=2)
    assert counts["side_stream_copies"] == (2 + 1) * result.summary["steps"]  # And the weights.


@pytest.mark.parametrize(
    "data", ["classification,rows=9000", "images,rows=9000,side=12", "sparse,rows=9000,features=99"]
)
def test_data_that_does_not_fit_streams_to_the_same_bits(tmp_path, data):
    flags = ("--data", f"synthetic:{data}", "--model", "logistic", "--steps", 30)
    _, (resident,) = on_gpus(tmp_path / "resident", *flags)
    small = {"EMULATED_GPU_MEMORY": str(int(33.3 * 2**20))}  # The cuBLAS workspace takes 32 MiB.
    _, (streamed,) = on_gpus(tmp_path / "streamed", *flags, env=small)
    assert resident["side_stream_copies"] == 0 and streamed["side_stream_copies"] > 2 * 30
    assert state_bits(tmp_path / "streamed") == state_bits(tmp_path / "resident")


@pytest.mark.parametrize("rounded", ["tf32", "bf16"])
def test_rounded_math_is_close_but_not_equal(tmp_path, rounded):
    losses = [
        on_gpus(tmp_path / math, *JOBS["equal"], "--math", math)[0].summary["train_loss"]
        for math in ("fp32", rounded)
    ]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)


def test_a_gpu_without_bf16_says_that_it_falls_back(tmp_path):
    env = {"EMULATED_FAULT": "no_bf16"}
    result, _ = on_gpus(tmp_path / "bf16", *JOBS["equal"], "--math", "bf16", env=env)
    assert re.search("falls back to fp32 for 1 worker: .* older than an A100", result.stderr)
    on_gpus(tmp_path / "fp32", *JOBS["equal"])
    assert state_bits(tmp_path / "bf16") == state_bits(tmp_path / "fp32")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no_driver", "there is no NVIDIA driver"),
        ("stub_driver", "only the toolkit's stub"),
        ("old_driver", "build it with an older toolkit"),
        ("no_device", "there is no CUDA device"),
    ],
)
def test_no_usable_gpu(tmp_path, fault, reason):
    env, flags = {"EMULATED_FAULT": fault}, (*TOY, "--steps", 1)
    assert (
        reason
        in on_gpus(tmp_path / "run", *flags, "--device", "cuda", env=env, ranks=3, status=2)[
            0
        ].error
    )
    result, _ = on_gpus(tmp_path / "run", *flags, env=env)
    assert (
        re.search(f"cpu, because .*{reason}", result.stderr) and result.summary["gpu_workers"] == 0
    )


def test_out_of_device_memory(tmp_path):
    flags = (*TOY, "--model", "mlp:4000,4000", "--sync", "allreduce")
    env = {"EMULATED_GPU_MEMORY": str(100 << 20)}
    error = on_gpus(tmp_path / "run", *flags, env=env, ranks=2, status=2)[0].error
    assert re.search(r"out of memory: \d+ MiB more were needed.*lower --batch", error)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nccl_init", "NCCL failed: "),
        ("nccl_error:9", "NCCL failed: "),
        ("nccl_stall:9", "NCCL has stalled"),
        ("illegal_address:200", "illegal memory access"),
    ],
)
@pytest.mark.parametrize("sync", ["allreduce", "async"])
def test_a_failure_on_the_gpu_ends_the_job(tmp_path, fault, message, sync):
    flags = (*TOY, "--sync", sync, "--timeout", 3)
    assert (
        message
        in on_gpus(tmp_path / "run", *flags, env={"EMULATED_FAULT": fault}, ranks=3, status=1)[
            0
        ].error
    )


@pytest.mark.parametrize(
    ("ranks", "flags", "worker"), [(None, "", 0), (3, "--sync allreduce", 1), (4, "", 1)]
)
def test_a_gradient_that_is_not_finite_names_its_worker(tmp_path, ranks, flags, worker):
    x, y = np.ones((30, 2)), np.ones(30)
    x[13], y[13] = 1e30, 1e30
    flags = ("--data", write_libsvm(tmp_path / "data", x, y), "--model", "linear", *flags.split())
    flags += ("--standardise", "no")
    error = on_gpus(tmp_path / "run", *flags, ranks=ranks, status=1)[0].error
    assert re.search(rf"the gradient of worker {worker} \(.*\) at step 1 is not finite", error)


@pytest.mark.parametrize("flags", ["--sync allreduce", "--sync bsp --local-steps 2"])
def test_fine_tuning_on_standardised_images(tmp_path, flags):
    data = (*fields(tmp_path, 60)[2], "--validation-split", 0.2, "--test-split", 0.2)
    train(tmp_path / "old", *data, "--model", "conv:3:3,relu,dense:5,tanh", "--steps", 3)
    flags = (*data, *COMMON, *flags.split(), "--l2", 0.1)
    flags += ("--init-from", tmp_path / "old", "--freeze", 3)
    on_cpu = train(tmp_path / "cpu", *flags, "--device", "cpu", ranks=3).summary
    on_gpu = on_gpus(tmp_path / "gpu", *flags, ranks=3)[0].summary
    check_same_model(tmp_path / "gpu", tmp_path / "cpu")
    assert on_gpu["validation_mse"] == pytest.approx(on_cpu["validation_mse"], rel=1e-3)
    old, new = (state_bits(tmp_path / name) for name in ("old", "gpu"))
    assert new["model/3.weight"] == old["model/3.weight"]


def test_a_normalised_net_on_augmented_images_matches_the_cpu(tmp_path):
    flags = ("--data", "synthetic:images,rows=200,side=8", "--augment", "crop,flip", *COMMON)
    flags += ("--model", "conv:4:3:bias=0,batchnorm,silu,avgpool:2,layernorm")
    flags += ("--sync", "allreduce")
    on_cpu = train(tmp_path / "cpu", *flags, "--device", "cpu", ranks=2).summary
    on_gpu = on_gpus(tmp_path / "gpu", *flags, ranks=2)[0].summary
    check_same_model(tmp_path / "gpu", tmp_path / "cpu")
    assert on_gpu["test_loss"] == pytest.approx(on_cpu["test_loss"], rel=1e-4)


def test_doctor_alone_starts_and_ends_nccl():
    assert "NCCL starts, sums and ends" in run(command("doctor"), env=GPUS).stdout


def test_doctor_checks_the_gpus():
    report = run(command("doctor", ranks=3), env=GPUS).stdout
    assert len(set(re.findall(r"GPU-\w+", report))) == 3
    assert "through NCCL" in report and "agrees with the CPU" in report
    wrong = GPUS | {"EMULATED_FAULT": "wrong_gemm"}
    assert "disagrees with the CPU" in run(command("doctor"), status=1, env=wrong).error


@pytest.mark.parametrize("model", ["shallow", "deep"])
def test_two_impala_learners_on_nccl_make_the_cpus_update(tmp_path, model):
    flags = ("--env", "pong", "--frame-size", 12, "--unroll", 5, "--model", model, "--steps", 1)
    flags += ("--optimizer", "sgd", "--lr", 0.01, "--learners", 2, "--queue", 0)
    result, _ = on_gpus(tmp_path / "gpus", *flags, job=impala, ranks=3)
    assert "reduces  with NCCL" in result.stderr and result.summary["gpu_learners"] == 2
    impala(tmp_path / "cpus", *flags, "--device", "cpu", ranks=3)
    check_same_model(tmp_path / "gpus", tmp_path / "cpus")


def test_impala_learns_on_nccl_and_a_gpu_plays_the_policy(tmp_path):
    flags = ("--env", "cartpole", "--learners", 2, "--batch", 16, "--target-return", 100)
    assert on_gpus(tmp_path, *flags, job=impala, ranks=4)[0].summary["status"] == "target_reached"
    play = command("evaluate", "--checkpoint", tmp_path, "--episodes", 8, "--device", "cuda")
    assert run(play, env=GPUS).summary["mean_return"] > 50


def test_a_gaussian_policy_makes_the_cpus_update_through_truncations(tmp_path):
    flags = ("--env", "gym:Pendulum-v1", "--env-args", '{"max_episode_steps": 7}', "--batch", 8)
    flags += ("--steps", 1, "--optimizer", "sgd", "--lr", 0.01)
    assert on_gpus(tmp_path / "gpu", *flags, job=impala)[0].summary["gpu_learners"] == 1
    impala(tmp_path / "cpu", *flags, "--device", "cpu")
    check_same_model(tmp_path / "gpu", tmp_path / "cpu")


def test_diloco_matches_the_cpu(tmp_path):
    flags = (*TOY, "--algorithm", "diloco", "--local-steps", 3, "--steps", 3, "--group-size", 1)
    train(tmp_path / "cpu", *flags, "--device", "cpu", ranks=3)
    assert on_gpus(tmp_path / "gpu", *flags, ranks=3)[0].summary["gpu_workers"] == 2
    check_same_model(tmp_path / "gpu", tmp_path / "cpu")


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_each_script_is_given_its_own_gpu(tmp_path, device):
    names = "CUDA_VISIBLE_DEVICES RANK WORLD_SIZE LOCAL_RANK DROVER_NCCL".split()
    script = f"""import json, os, time
open(os.environ["DROVER_WORKER"], "w").write(json.dumps(list(map(os.getenv, {names}))))
while len(os.listdir()) < 2: time.sleep(0.01)"""
    argv = command("run", "--device", device, "--", TORCH_PYTHON, "-c", script, ranks=3)
    run(argv, 2, env=GPUS, cwd=tmp_path)
    first, second = (json.loads((tmp_path / worker).read_text()) for worker in "01")
    if device == "cpu":
        assert first == second == ["", "0", "1", "0", None]
    else:
        assert first[0] != second[0] and re.fullmatch(r"GPU-[0-9a-f-]{36}", first[0])
        assert (first[1:], second[1:]) == (["0", "2", "0", "1"], ["1", "2", "0", "1"])


@pytest.mark.parametrize("loss", ["mae", "huber", "poisson", "multilabel", "libsvm"])
def test_each_loss_with_weights_steps_as_on_the_cpu(tmp_path, loss):
    x, y, w = saved(tmp_path, x=X, y=X[:, :3] > 0, w=W)
    flags = ("--data", x, "--labels", y, "--loss", loss)
    if loss == "libsvm":  # Its features are standardised on the device.
        flags = ("--data", write_libsvm(tmp_path / "a", 100 * X + 300, X[:, 0]))
    flags += ("--weights-from", w, "--model", "mlp:8", "--steps", 6, "--test-split", 0.2)
    want = train(tmp_path / "cpu", *flags, "--device", "cpu").summary
    got = on_gpus(tmp_path / "gpu", *flags)[0].summary
    check_same_model(tmp_path / "gpu", tmp_path / "cpu")
    assert got["gpu_workers"] == 1 and got["test_loss"] == pytest.approx(want["test_loss"], 1e-4)
