#include "drover/jobs/doctor/fabric.h"

#include <doctest/doctest.h>

#include "support/scratch.h"

namespace drover::test {

TEST_CASE("an active port that MPI has not opened is noticed" * doctest::test_suite("jobs")) {
  const Scratch root;
  root.write("proc/self/maps", "7f r-xp /lib/mca_btl_tcp.so\n7f r-xp /lib/mca_btl_vader.so\n");
  root.write("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
  CHECK(probe_fabric(root.path()).transport == "shared memory, TCP");
  CHECK(!probe_fabric(root.path()).has_fast_port);

  root.write("sys/class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE\n");
  CHECK(probe_fabric(root.path()).has_fast_port);
  CHECK(!probe_fabric(root.path()).uses_fast_port);

  root.write("proc/self/maps", "7f r-xp /lib/mca_pml_ucx.so\n");
  std::filesystem::create_directory(root.path() / "proc/self/fd");
  std::filesystem::create_symlink("/dev/infiniband/uverbs1", root.path() / "proc/self/fd/9");
  CHECK(probe_fabric(root.path()).transport == "UCX, RDMA");
  CHECK(probe_fabric(root.path()).uses_fast_port);
}

}  // namespace drover::test
