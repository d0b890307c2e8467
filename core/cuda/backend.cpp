#include "drover/core/cuda/backend.h"

#include <cublasLt.h>
#include <cudaTypedefs.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "drover/core/cuda/cuda_device.h"
#include "drover/core/cuda/cudnn.h"
#include "drover/core/cuda/nccl_collective.h"

namespace drover::cuda {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    throw Error(
        "there is no CUDA device that this rank can see; check CUDA_VISIBLE_DEVICES, and "
        "that the job asked for GPUs");
  }
  if (status == cudaErrorStubLibrary) {
    throw Error(
        "there is no NVIDIA driver, only the toolkit's stub of it; take its stubs folder "
        "out of LD_LIBRARY_PATH");
  }
  if (status != cudaErrorInsufficientDriver) {
    throw Error(std::string("the NVIDIA driver does not start: ") + cudaGetErrorString(status));
  }
  if (driver_version() == 0) throw Error("there is no NVIDIA driver");
  throw Error("the NVIDIA driver supports CUDA " + version_text(driver_version()) +
              ", but the module needs " + version_text(CUDART_VERSION) +
              "; build it with an older toolkit");
}

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal));
  return properties;
}

/// Through the runtime, so that the module need not link the driver.
template <class Function>
Function driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12'000, cudaEnableDefault, nullptr));
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, nullptr));
#endif
  if (function == nullptr) throw Error(std::string("the NVIDIA driver lacks ") + name);
  return reinterpret_cast<Function>(function);
}

/// As nvidia-smi writes it. Only the driver's call tells the MIG instances of a card apart.
std::string uuid_of(int ordinal, const cudaDeviceProp& card) {
  CUdevice device = 0;
  CUuuid uuid{};
  if (driver_function<PFN_cuDeviceGet_v2000>("cuDeviceGet")(&device, ordinal) != CUDA_SUCCESS ||
      driver_function<PFN_cuDeviceGetUuid_v11040>("cuDeviceGetUuid")(&uuid, device) != CUDA_SUCCESS)
    throw Error(std::string("the NVIDIA driver gives no UUID for the ") + card.name);
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string text = std::ranges::equal(uuid.bytes, card.uuid.bytes) ? "GPU" : "MIG";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    text += {kHex[byte / 16], kHex[byte % 16]};
  }
  return text;
}

std::string bus_id_of(const cudaDeviceProp& card) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.0", card.pciDomainID, card.pciBusID,
                card.pciDeviceID);
  return text.data();
}

bool has_bf16(const cudaDeviceProp& card) {
  return card.major >= 8;
}

class CudaBackend final : public GpuBackend {
 public:
  explicit CudaBackend(KernelTable kernels) : kernels_(std::move(kernels)) {}

  std::string versions() const override {
    int major = 0;
    int minor = 0;
    cublasLtGetProperty(MAJOR_VERSION, &major);
    cublasLtGetProperty(MINOR_VERSION, &minor);
    return "CUDA " + version_text(CUDART_VERSION) + ", a driver for " +
           version_text(driver_version()) + ", cuBLAS " + version_text(1000 * major + 10 * minor) +
           (has_cudnn() ? ", cuDNN " + cudnn_version() : ", no cuDNN") +
           (has_nccl() ? ", NCCL " + nccl_version() : ", no NCCL");
  }

  std::vector<GpuInfo> gpus() const override {
    std::vector<GpuInfo> usable;
    std::string too_old;
    for (int ordinal = 0, count = count_devices(); ordinal < count; ++ordinal) {
      const cudaDeviceProp gpu = properties_of(ordinal);
      const int architecture = 10 * gpu.major + gpu.minor;
      if (architecture >= oldest_architecture()) {
        usable.push_back({uuid_of(ordinal, gpu),
                          gpu.name,
                          static_cast<double>(gpu.totalGlobalMem),
                          bus_id_of(gpu),
                          {},
                          has_bf16(gpu)});
      } else {
        too_old = std::string("the ") + gpu.name + " is older than the module's sm_" +
                  std::to_string(oldest_architecture()) +
                  "; build with -DCMAKE_CUDA_ARCHITECTURES=" + std::to_string(architecture) +
                  " (and CUDA 12 for a V100)";
      }
    }
    if (usable.empty()) throw Error(too_old);
    return usable;
  }

  std::unique_ptr<Device> open(const std::string& uuid, Math math) const override {
    for (int ordinal = 0, count = count_devices(); ordinal < count; ++ordinal) {
      const cudaDeviceProp gpu = properties_of(ordinal);
      if (uuid_of(ordinal, gpu) != uuid) continue;
      if (math == Math::bf16 && !has_bf16(gpu)) math = Math::fp32;
      return make_device(ordinal, GpuInfo{uuid, gpu.name}.label(), math, kernels_);
    }
    throw Error(uuid + " is not visible to this rank");
  }

  bool has_cudnn() const override { return !cudnn_version().empty(); }
  bool has_nccl() const override { return !nccl_version().empty(); }
  std::string new_group_id() const override { return new_nccl_id(); }
  std::unique_ptr<Collective> join(Device& device, const NcclMember& member) const override {
    return join_nccl(context_of(device), member);
  }

 private:
  KernelTable kernels_;
};

}  // namespace

std::unique_ptr<GpuBackend> make_backend(KernelTable kernels) {
  return std::make_unique<CudaBackend>(std::move(kernels));
}

}  // namespace drover::cuda
