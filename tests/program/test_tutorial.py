"""The tutorial's commands print what it shows. test_pytorch.py follows its last section."""

import pytest
from harness import MPIEXEC, ROOT, run
from tutorial import SECTIONS, Reader, check_output, steps

LOCAL = ["Train in one process", "Train under mpirun", "Plot the runs"]
SLURM = "Train under Slurm"


def test_every_section_with_commands_is_followed():
    followed = {"Set up", *LOCAL, SLURM, "Load the weights in PyTorch"}
    assert {name for name, blocks in SECTIONS.items() if blocks} == followed


def test_from_one_process_to_the_report(tmp_path):
    reader = Reader(tmp_path)
    for section in LOCAL:
        reader.follow(section)
    report = (tmp_path / "report.html").read_text()
    assert "<svg" in report and all(f"runs/{name}" in report for name in ("one", "async", "bsp"))


def test_under_slurm(tmp_path):
    reader = Reader(tmp_path)
    (submit, submitted), read_log = steps(SLURM)
    wait = "while [[ $(squeue --me --noheader) ]]; do sleep 0.2; done"
    argv = [ROOT / "tests/support/slurm.sh", *reader.shell(submit + wait)]
    result = run(argv, status=None, cwd=tmp_path, env={"DROVER_MPIRUN": MPIEXEC})
    if result.status == 77:
        pytest.skip(result.stderr.strip())
    assert result.status == 0, result.stdout + result.stderr
    check_output(submitted, result.stdout)
    reader.check(*read_log)


@pytest.mark.parametrize(
    "printed",
    [
        "model mlp:64\nsteps 470 and loss 0.55\n",
        "model mlp:64\nsteps 471 and loss 0.45\n",
        "model mlp:32\nsteps 470 and loss 0.45\n",
        "model mlp:64\nsteps 470 and loss 0.45\nmore\n",
    ],
)
def test_other_output_is_noticed(printed):
    shown = "model mlp:64\n…\nsteps 470 … loss 0.45\n"
    check_output(shown, "model  mlp:64\nleft out\nsteps 470 and loss 0.46\n")
    with pytest.raises(AssertionError):
        check_output(shown, printed)
