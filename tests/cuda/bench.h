#pragma once

#include <cstddef>
#include <vector>

#include "drover/core/cuda/runtime.h"

namespace drover::test {

/// A stream and memory on one emulated GPU, without the care that the CUDA device takes.
class Bench {
 public:
  explicit Bench(int device = 0) {
    cuda::check(cudaSetDevice(device));
    stream_ = cuda::make_stream();
  }

  cudaStream_t stream() const { return stream_.get(); }

  float* allocate(std::size_t count) {
    void* address = nullptr;
    cuda::check(cudaMalloc(&address, count * sizeof(float)));
    memory_.emplace_back(address);
    return static_cast<float*>(address);
  }

  float* upload(const std::vector<float>& values) {
    float* address = allocate(values.size());
    cuda::check(cudaMemcpyAsync(address, values.data(), values.size() * sizeof(float),
                                cudaMemcpyHostToDevice, stream()));
    return address;
  }

  std::vector<float> download(const float* address, std::size_t count) const {
    std::vector<float> values(count);
    cuda::check(cudaMemcpyAsync(values.data(), address, count * sizeof(float),
                                cudaMemcpyDeviceToHost, stream()));
    return values;
  }

 private:
  cuda::Stream stream_;
  std::vector<cuda::Owned<void*, cudaFree>> memory_;
};

}  // namespace drover::test
