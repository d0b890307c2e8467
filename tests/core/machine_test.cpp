#include "drover/core/machine.h"

#include <doctest/doctest.h>

#include "support/scratch.h"

namespace drover::test {
TEST_SUITE_BEGIN("core");

TEST_CASE("cgroup v2: the tightest ancestor sets each limit") {
  const Scratch root;
  root.write("proc/self/cgroup", "0::/slurm/job_7/task_0\n");
  root.write("sys/fs/cgroup/slurm/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/slurm/job_7/task_0/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/slurm/memory.max", "4096\n");
  root.write("sys/fs/cgroup/slurm/job_7/memory.max", "max\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  CHECK(limits.cores == 2.5);
  CHECK(limits.cpu_group.ends_with("job_7"));
  CHECK(limits.memory == 4096);
}

TEST_CASE("cgroup v1 in a container, whose own group is mounted as the top") {
  const Scratch root;
  root.write("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK(read_cgroup_limits(root.path()).cores == 3);
  CHECK(read_cgroup_limits(root.path()).memory == 0);
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK(read_cgroup_limits(root.path()).cores == 0);
}

TEST_SUITE_END();
}  // namespace drover::test
