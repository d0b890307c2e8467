#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <memory>
#include <vector>

#include "drover/core/cpu/cpu_device.h"
#include "drover/core/device_array.h"
#include "drover/core/gpu.h"
#include "drover/core/machine.h"
#include "drover/core/random.h"

namespace drover::test {

/// The device under test: the CPU, or with DROVER_TEST_DEVICE=cuda the first GPU.
inline std::unique_ptr<Device> make_device(int threads = 1, Math math = Math::fp32) {
  if (environment("DROVER_TEST_DEVICE") != "cuda") return make_cpu_device(threads, math);
  return gpu_backend().open(gpu_backend().gpus().front().uuid, math);
}

template <class T>
DeviceArray<T> to_device(Device& device, const std::vector<T>& values) {
  DeviceArray<T> array(device, values.size());
  device.upload(values, array.span());
  return array;
}

inline std::vector<float> to_host(Device& device, ConstFloats values) {
  std::vector<float> copy(values.size());
  device.download(values, std::span(copy));
  return copy;
}

/// Normal values, of which only the share `density` is not zero.
inline std::vector<float> random_floats(Random& random, std::size_t count, double density = 1) {
  std::vector<float> values(count);
  for (float& x : values) x = random.uniform() < density ? static_cast<float>(random.normal()) : 0;
  return values;
}

/// Requires |got - want| <= tolerance (1 + |want|) throughout.
template <class Number>
void check_close(const std::vector<float>& got, const std::vector<Number>& want, double tolerance) {
  REQUIRE(got.size() == want.size());
  std::size_t i = 0;
  while (i < got.size() && std::abs(got[i] - want[i]) <= tolerance * (1 + std::abs(want[i]))) ++i;
  if (i < got.size()) FAIL("element " << i << " is " << got[i] << ", not " << want[i]);
}

}  // namespace drover::test
