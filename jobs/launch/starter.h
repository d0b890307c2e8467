#pragma once

#include <string>
#include <vector>

#include "drover/jobs/launch/hosts.h"

namespace drover {

/// Makes the command lines of srun or mpirun, to suit the MPI that Drover was built with.
class Starter {
 public:
  using Words = std::vector<std::string>;

  /// `tolerant` is for a job that goes on without a worker.
  Starter(const HostPool& hosts, bool tolerant);

  /// What goes before the program.
  Words start(const HostPool& hosts);
  /// Returns the hosts on which a process could be run in time.
  std::set<std::string> probe(const std::vector<std::string>& names, Seconds patience) const;

 private:
  Words srun(const HostPool& pool);
  Words mpirun(const Hosts& hosts) const;

  std::string mpi_;
  std::string plugin_;  // Slurm's; empty to use mpirun.
  bool tolerant_;
};

}  // namespace drover
