"""Checks a GPU machine, from inside a bundle, in under ten minutes.

Every step has a time limit, and one that fails stops no other. Each stage has a log in the output
folder, beside summary.txt and summary.json. Arguments that are not listed go to step_time.py.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DROVER, MPIRUN, UNIT_TESTS = (ROOT / "bin" / name for name in ("drover", "mpirun", "unit_tests"))
BUILD = ROOT / "build"
STAGES = ("build", "conformance", "sanitizer", "nccl", "training", "scripts", "timings")
GRACE = 3  # Seconds for a step that is past its limit to end, before it is killed.


class WrongResultError(Exception):
    """A command exited with 0, but its output shows a fault."""


@dataclass
class Step:
    stage: str
    name: str
    limit: float  # Seconds.
    argv: Sequence[object]
    figures: Callable[[str], str] = lambda _: ""  # From its output, for the summary.


@dataclass
class Outcome:
    stage: str
    name: str
    status: str  # passed, failed or timed out
    seconds: float
    detail: str

    def __str__(self) -> str:
        head = f"{self.status:9} {self.stage + ': ' + self.name:42} {self.seconds:4.0f} s"
        return f"{head}  {self.detail}".rstrip()


def output_of(*argv: object) -> str:
    """Empty if the program is missing or stuck."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(
            list(map(str, argv)), capture_output=True, text=True, timeout=5
        ).stdout.strip()
    return ""


def trained(key: str, least: float, rate: str) -> Callable[[str], str]:
    """Judges a run by a score in its summary."""

    def figures(output: str) -> str:
        summary = json.loads([line for line in output.splitlines() if line.startswith("{")][-1])
        score = summary[key]
        text = f"{key} {score:.4g}, {rate} {summary[rate]:,.0f}"
        if score < least:
            raise WrongResultError(f"{text}; {key} should be at least {least}")
        return text

    return figures


def through_nccl(output: str) -> str:
    if "NCCL starts" not in output and "through NCCL" not in output:
        raise WrongResultError("NCCL was not used; build.log says whether it was found")
    return next(line for line in output.splitlines() if line.startswith("cuda"))[4:].strip()


def build_steps() -> Iterator[Step]:
    version = output_of(DROVER, "--version").partition("\n")[0].removeprefix("drover ")
    configure = ["cmake", "-S", ROOT / "benchmarks/gpu", "-B", BUILD, f"-DDROVER_VERSION={version}"]
    yield Step("build", "configure", 25, configure)
    yield Step("build", "compile", 105, ["cmake", "--build", BUILD, "--parallel"])


def kernel_steps(gpus: int) -> Iterator[Step]:
    suite = [UNIT_TESTS, "--test-suite=device,vectors"]
    yield Step("conformance", "kernels against the CPU", 30, suite)
    # The suite makes some calls fail on purpose.
    sanitizer = ["compute-sanitizer", "--target-processes=all", "--report-api-errors=no"]
    sanitizer += ["--error-exitcode=1"]
    doctor = [DROVER, "doctor", "--device", "cuda"]
    yield Step("sanitizer", "memcheck", 60, [*sanitizer, "--tool=memcheck", *suite])
    yield Step("nccl", "a communicator of one", 20, doctor, through_nccl)
    if gpus > 1:
        yield Step("nccl", f"{gpus} GPUs", 25, [MPIRUN, "-n", gpus, *doctor], through_nccl)


def training_steps(runs: Path, rehearse: bool) -> Iterator[Step]:
    data = ["--data", ROOT / "share/fashion-mnist", "--epochs", 2]
    learnt = trained("test_accuracy", 0.84, "samples_per_second")
    games = ["--env", "cartpole", "--target-return", 200]
    won = trained("mean_return", 200, "env_steps_per_second")
    if rehearse:
        data = ["--data", "synthetic:images,rows=40,classes=2", "--batch", 2, "--steps", 2]
        learnt = trained("steps", 2, "samples_per_second")
        games = ["--env", "cartpole", "--steps", 2]
        won = trained("steps", 2, "env_steps_per_second")

    def job(name: str, ranks: int, *words: object) -> list[object]:
        return [MPIRUN, "-n", ranks, DROVER, *words, "--device", "cuda", "--out", runs / name]

    mlp = job("mlp", 1, "train", *data, "--model", "mlp:256,128")
    yield Step("training", "MLP", 20, mlp, learnt)
    for name, flags in {
        "servers": ["--group-size", "1"],
        "a group": [],
        "allreduce": ["--sync", "allreduce"],
    }.items():
        cnn = job(name, 5, "train", *data, "--model", "cnn", *flags)
        yield Step("training", f"conv net, 5 ranks, {name}", 35, cnn, learnt)
    yield Step("training", "IMPALA", 25, job("impala", 3, "impala", *games), won)


def agrees(output: str) -> str:
    summary = json.loads([line for line in output.splitlines() if line.startswith("{")][-1])
    digits, gpus = summary["logged"]["agreement"], summary["logged"]["gpus_seen"]
    text = f"equals plain PyTorch to {digits:.1f} digits"
    if digits < 4.5 or gpus > 1:
        raise WrongResultError(f"{text}, and sees {gpus:.0f} GPUs")
    return text


def script_steps(runs: Path, rehearse: bool) -> Iterator[Step]:
    script = [
        sys.executable,
        ROOT / "benchmarks/gpu/script_check.py",
        "cpu" if rehearse else "cuda",
    ]
    for name, size in (("pinned copies", 1), ("a group", 2)):
        flags = [
            "--sync",
            "bsp",
            "--device",
            "cuda",
            "--group-size",
            size,
            "--out",
            runs / f"script-{size}",
        ]
        yield Step(
            "scripts", name, 25, [MPIRUN, "-n", 3, DROVER, "run", *flags, "--", *script], agrees
        )


def timing_steps(models: Sequence[str], arguments: Sequence[str]) -> Iterator[Step]:
    script = [sys.executable, ROOT / "benchmarks/gpu/step_time.py", "--drover", DROVER]
    script += ["--mpirun", MPIRUN, "--floor", BUILD / "floor", *arguments]
    for model in models:
        limit = 300 if model == "resnet" else 60  # PyTorch compiles it first.
        yield Step("timings", model, limit, [*script, "--model", model], lambda text: "\n" + text)


def end(process: subprocess.Popen[bytes]) -> None:
    """mpirun needs a moment to take its ranks with it."""
    os.killpg(process.pid, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GRACE)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def run(step: Step, log: Path) -> tuple[str, str]:
    """Its status, and the figures or the reason."""
    argv = list(map(str, step.argv))
    with log.open("a+") as file:
        print(f"\n$ {shlex.join(argv)}", file=file, flush=True)
        start = file.tell()
        try:
            process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        except OSError as error:
            return "failed", f"{argv[0]}: {error.strerror}"
        try:
            status = process.wait(step.limit)
        except subprocess.TimeoutExpired:
            end(process)
            return "timed out", f"see {log.name}"
    if status != 0:
        return "failed", f"exit status {status}; see {log.name}"
    try:
        return "passed", step.figures(log.read_bytes()[start:].decode(errors="replace"))
    except (WrongResultError, LookupError, TypeError, ValueError) as error:
        return "failed", f"{error}; see {log.name}"


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT", "gpu-check"))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--models", nargs="+", default=["mlp", "cnn"], help="to time; or resnet")
    parser.add_argument("--patience", type=float, default=1, help="multiplies the time limits")
    parser.add_argument(
        "--rehearse", metavar="MODULE", help="make a few tiny steps on this emulated module"
    )
    return parser.parse_known_args()


def main() -> int:
    args, rest = parse_arguments()
    os.environ.setdefault("CUDAARCHS", "native")
    os.environ.update(
        PYTHON=sys.executable,
        DROVER_CUDA_MODULE=args.rehearse or str(BUILD / "libdrover_cuda.so"),
        PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT / "python"), os.getenv("PYTHONPATH")])),
        DROVER_TEST_DEVICE="cuda",
        DROVER_VECTORS=str(ROOT / "tests/vectors"),
    )
    cards = output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()
    if args.rehearse:
        cards = ["emulated"] * 2
        rest = ["--torch-device", "cpu", "--steps", "2", "--rounds", "1", "--rows", "60", *rest]
        rest = ["--batch", "2", *rest]

    args.out.mkdir(parents=True, exist_ok=True)
    for stage in args.stages:
        (args.out / f"{stage}.log").unlink(missing_ok=True)
    lines = [f"GPUs: {', '.join(cards) or 'nvidia-smi lists none'}"]
    print(lines[0], flush=True)
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as runs:
        steps = [*build_steps(), *kernel_steps(len(cards))]
        steps += training_steps(Path(runs), bool(args.rehearse))
        steps += script_steps(Path(runs), bool(args.rehearse))
        steps += timing_steps(args.models, rest)
        for step in (step for step in steps if step.stage in args.stages):
            step.limit *= args.patience
            start = time.monotonic()
            status, detail = run(step, args.out / f"{step.stage}.log")
            outcomes.append(
                Outcome(step.stage, step.name, status, time.monotonic() - start, detail)
            )
            lines.append(str(outcomes[-1]))
            print(lines[-1], flush=True)
            # After every step, in case the machine is taken away.
            (args.out / "summary.txt").write_text("\n".join(lines) + "\n")
            summary = {"gpus": cards, "steps": [asdict(outcome) for outcome in outcomes]}
            (args.out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    return 0 if all(outcome.status == "passed" for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
