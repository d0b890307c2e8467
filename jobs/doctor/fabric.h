#pragma once

#include <filesystem>
#include <string>

namespace drover {

/// How this process's MPI reaches other ranks. MPI has no call for that, so it is read off the
/// memory that it has mapped, and the ports and devices that it has opened.
struct Fabric {
  std::string transport;
  bool has_fast_port = false;  ///< An InfiniBand or Omni-Path port is up,
  bool uses_fast_port = false;
};

/// Call it after MPI has started, and before NCCL does. `root` stands for "/".
Fabric probe_fabric(const std::filesystem::path& root = "/");

}  // namespace drover
