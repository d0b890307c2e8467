#include "drover/jobs/doctor/fabric.h"

#include <doctest/doctest.h>

#include "support/scratch.h"

namespace drover::test {

TEST_CASE("an active port that MPI has not opened is noticed" * doctest::test_suite("jobs")) {
  const Scratch root;
  root.write("proc/self/maps", "7f rw-s /dev/shm/sm_segment.node.0.cc0e0001.0\n");
  root.write("proc/self/net/tcp",
             "   0: 00000000:0400 00000000:0000 0A 0:0 0:0 0     0   0 71 1\n");
  CHECK(probe_fabric(root.path()).transport == "shared memory");  // That port is another process's.
  std::filesystem::create_directory(root.path() / "proc/self/fd");
  std::filesystem::create_symlink("socket:[71]", root.path() / "proc/self/fd/8");
  root.write("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
  CHECK(probe_fabric(root.path()).transport == "shared memory, TCP");
  CHECK(!probe_fabric(root.path()).has_fast_port);

  root.write("sys/class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE\n");
  CHECK(probe_fabric(root.path()).has_fast_port);
  CHECK(!probe_fabric(root.path()).uses_fast_port);

  root.write("proc/self/maps", "7f r-xp /lib/mca_pml_ucx.so\n");
  std::filesystem::remove(root.path() / "proc/self/fd/8");
  std::filesystem::create_symlink("/dev/infiniband/uverbs1", root.path() / "proc/self/fd/9");
  CHECK(probe_fabric(root.path()).transport == "UCX, RDMA");
  CHECK(probe_fabric(root.path()).uses_fast_port);
}

}  // namespace drover::test
