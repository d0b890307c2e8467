#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "drover/core/error.h"
#include "drover/core/gpu.h"
#include "drover/core/machine.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  const std::string device = drover::environment("DROVER_TEST_DEVICE").value_or("cpu");
  if (device == "cuda") {
    try {
      const drover::GpuInfo gpu = drover::gpu_backend().gpus().front();
      std::cout << "Testing on " << gpu.label() << std::endl;
    } catch (const drover::Error& error) {
      std::cout << "Skipped: " << error.what() << '\n';
      return kSkipped;
    }
  } else if (device != "cpu") {
    std::cerr << "DROVER_TEST_DEVICE must be cpu or cuda\n";
    return 2;
  }
  return doctest::Context(argc, argv).run();
}
