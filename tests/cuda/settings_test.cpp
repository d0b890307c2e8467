// The emulator's settings and faults, as the CUDA module reports them.
#include "cuda/emulator/settings.h"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include "cuda/child.h"
#include "support/arrays.h"

namespace drover::test {
namespace {

void list_gpus() {
  for (const GpuInfo& gpu : gpu_backend().gpus()) std::cerr << gpu.uuid << ' ';
}

std::unique_ptr<Device> last_gpu() {
  return gpu_backend().open(gpu_backend().gpus().back().uuid, Math::fp32);
}

std::string with_fault(const std::string& fault, const std::function<void()>& body) {
  return in_child(body, {{"EMULATED_FAULT", fault}});
}

}  // namespace

TEST_SUITE_BEGIN("settings");

TEST_CASE("CUDA_VISIBLE_DEVICES chooses GPUs by number or UUID") {
  const auto seen = [](const std::string& list) {
    return in_child(list_gpus, {{"CUDA_VISIBLE_DEVICES", list}});
  };
  const std::string first = emulator::uuid_text(0) + ' ';
  const std::string last = emulator::uuid_text(3) + ' ';
  CHECK(first != last);
  CHECK(in_child(list_gpus, {{"EMULATED_GPUS", "1"}}) == first);
  CHECK(seen("3,0,4,1") == last + first);
  CHECK(seen(last.substr(0, 12) + ',' + emulator::uuid_text(0)) == last + first);
  CHECK_CONTAINS(seen(""), "no CUDA device");
}

TEST_CASE("each way of having no GPU is told apart") {
  CHECK(with_fault("no_driver", list_gpus) == "there is no NVIDIA driver");
  CHECK_CONTAINS(with_fault("stub_driver", list_gpus), "stub");
  CHECK_CONTAINS(with_fault("old_driver", list_gpus), "supports CUDA 11.8");
  CHECK_CONTAINS(with_fault("no_device", list_gpus), "no CUDA device");
  CHECK_CONTAINS(with_fault("no_such_fault", list_gpus), "EMULATED_FAULT is not valid");
}

TEST_CASE("a full GPU names the size, and works on") {
  const std::string said = in_child(
      [] {
        const auto device = last_gpu();
        std::cerr << error_from([&] { device->allocate(std::size_t{40} << 20U); });
        std::cerr << '|' << device->squared_norm(to_device(*device, std::vector{3.0F}).span());
      },
      {{"EMULATED_GPU_MEMORY", std::to_string(64 << 20)}});
  CHECK_CONTAINS(said, "40 MiB more were needed, and 32 MiB are free");
  CHECK(said.ends_with("|9"));
}

TEST_CASE("an illegal address fails every later call") {
  const std::string said = with_fault("illegal_address:3", [] {
    const auto device = last_gpu();
    const auto x = to_device(*device, std::vector{3.0F});
    std::cerr << device->squared_norm(x.span()) << '|';  // Two kernels.
    if (!error_from([&] { device->squared_norm(x.span()); }).empty()) device->allocate(1);
  });
  CHECK(said.starts_with("9|"));
  CHECK_CONTAINS(said, "CUDA failed: an illegal memory access");
}

TEST_CASE("a product can be slightly wrong") {
  CHECK(with_fault("wrong_gemm", [] {
          const auto device = last_gpu();
          const auto x = to_device(*device, std::vector{10.0F});
          const DeviceArray<float> y(*device, 1);
          device->multiply(Matrix{x.span(), 1, 1}, {x.span(), 1, 1}, {}, y.span());
          std::cerr << to_host(*device, y.span())[0];
        }) == "101");
}

TEST_CASE("the statistics count what a process did") {
  const auto stats_after = [](int rounds) {
    const Scratch folder;
    const auto work = [&] {
      const auto device = last_gpu();
      std::vector<float> host(6);
      const Device::Memory pin = device->pin(std::as_writable_bytes(std::span(host)));
      const auto lane = device->lane();
      const DeviceArray<float> x(*device, 6);
      const DeviceArray<float> y(*device, 4);
      for (int round = 0; round < rounds; ++round) {
        lane->upload(host, x.span());
        lane->lead();
        device->multiply(Matrix{x.span(), 2, 3}, {x.span(), 3, 2}, {x.span().first(2)}, y.span());
        lane->follow();
        lane->download(y.span(), std::span(host));
        lane->finish();
      }
      to_host(*device, y.span());
    };
    CHECK(in_child(work, {{"EMULATED_STATS", folder.path()}}).empty());
    return nlohmann::json::parse(
        std::ifstream(std::filesystem::directory_iterator(folder.path())->path()));
  };
  const nlohmann::json one = stats_after(1);
  const nlohmann::json two = stats_after(2);
  CHECK(one["uuid"] == emulator::uuid_text(3));
  CHECK(one["pageable_async_copies"] == 1);
  for (const auto& each : std::map<std::string, int>{{"mallocs", 0},
                                                     {"launches", 1},
                                                     {"kernels", 0},
                                                     {"gemms", 1},
                                                     {"host_waits", 1},
                                                     {"event_waits", 0},
                                                     {"bytes_to_device", 24},
                                                     {"bytes_to_host", 16},
                                                     {"collectives", 0},
                                                     {"pageable_async_copies", 0},
                                                     {"side_stream_copies", 2}}) {
    INFO(each.first);
    CHECK(two.at(each.first).get<int>() - one.at(each.first).get<int>() == each.second);
  }
}

TEST_SUITE_END();
}  // namespace drover::test
