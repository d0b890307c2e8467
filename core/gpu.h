#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/collective.h"
#include "drover/core/device.h"

namespace drover {

struct GpuInfo {
  std::string uuid;  ///< Numbers differ from process to process; this does not.
  std::string name;
  double memory = 0;
  std::string bus_id;           ///< Its PCI address, which the MIG instances of a card share.
  std::vector<int> near_cores;  ///< Those on its side of the host; empty if that is not known.
  bool has_bf16 = false;

  std::string label() const { return name + " (" + uuid.substr(0, 12) + ")"; }
};

/// One worker's place in a group that reduces with NCCL.
struct NcclMember {
  std::string group_id;  ///< From one member's `new_group_id`.
  int member = 0;
  int members = 1;
  Seconds timeout = kNever;
  std::stop_token stop;
};

/// The CUDA module. It is loaded at run time, because cuBLAS and NCCL are large, and the nodes of
/// servers may have neither.
class GpuBackend : Immovable {
 public:
  virtual ~GpuBackend() = default;

  virtual std::string versions() const = 0;
  /// The GPUs that this process can use, which are at least one. Otherwise it throws the reason.
  virtual std::vector<GpuInfo> gpus() const = 0;
  /// One without bfloat16 keeps to float32.
  virtual std::unique_ptr<Device> open(const std::string& uuid, Math math) const = 0;

  virtual bool has_cudnn() const = 0;
  virtual bool has_nccl() const = 0;
  virtual std::string new_group_id() const = 0;
  /// Waits for the other members, each of which has a GPU of its own. `device` is from `open`,
  /// and must outlive the result.
  virtual std::unique_ptr<Collective> join(Device& device, const NcclMember& member) const = 0;
};

/// Loads the module, once, or throws an Error that says why not. It is the file that
/// DROVER_CUDA_MODULE names, or else libdrover_cuda.so beside the program or in ../lib/drover.
const GpuBackend& gpu_backend();

/// Where it is, without loading it.
std::string describe_gpu_module();

}  // namespace drover

/// The module's one export. Returns null unless `version` is the module's own.
extern "C" [[gnu::visibility("default")]] const drover::GpuBackend* drover_gpu_backend(
    const char* version);
