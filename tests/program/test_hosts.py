"""Several hosts, which are network namespaces with rate-limited links."""

import pytest
from harness import OPEN_MPI, TOY, command, emulated_hosts, run, state_bits, table_rows, train

pytestmark = pytest.mark.skipif(not OPEN_MPI, reason="MPICH over TCP hangs in MPI_Finalize")

TABLE = ("--data", "synthetic:sparse,rows=900,features=5000", "--model", "fm:3")


def train_on_hosts(hosts, out, *flags, job="train"):
    return run([*emulated_hosts(hosts), *command(job, "--out", out, *flags)])


@pytest.mark.parametrize(
    ("job", "stored"),
    [
        ((*TOY, "--model", "mlp:300,100", "--compress", "topk:0.1"), state_bits),
        ((*TOY, "--model", "mlp:300,100", "--algorithm", "olp-sgd", "--lr", 0.02), state_bits),
        (TABLE, table_rows),
    ],
    ids=["topk", "olp-sgd", "table"],
)
def test_servers_behind_slow_links_give_the_bits_of_one_host(tmp_path, job, stored):
    flags = (*job, "--sync", "bsp", "--steps", 12, "--threads", 1, "--device", "cpu")
    result = train_on_hosts("1:100mbit 1:100mbit 2 1", tmp_path / "hosts", *flags, "--servers", 2)
    assert "2 servers and 3 workers in 5 ranks on 4 hosts" in result.stderr
    assert "host2  server 1" in result.stderr
    train(tmp_path / "one", *flags, ranks=4)
    assert stored(tmp_path / "hosts") == stored(tmp_path / "one")


def test_impala_names_a_slow_link(tmp_path):
    flags = ("--env", "pong", "--model", "mlp:4", "--steps", 10, "--device", "cpu")
    result = train_on_hosts("1:20mbit 2", tmp_path, *flags, job="impala")
    assert result.summary["bottleneck"] == "network"
