// Mistakes that a GPU may forgive, planted to show that the emulator does not.
#include <cublas_v2.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <thread>

#include "cuda/bench.h"
#include "cuda/child.h"
#include "cuda/emulator/prelude.h"
#include "support/arrays.h"
// After the prelude.
#include "drover/core/cuda/launch.cuh"

namespace drover::test {
namespace {

using Values = std::vector<float>;

struct Fill {
  float* to;
  float value;
  void operator()(std::size_t i) const { to[i] = value; }
};

/// Right only if threads run in order.
struct RunningSum {
  float* values;
  void operator()(std::size_t i) const { values[i + 1] += values[i]; }
};

/// Odd lanes leave before their warp's sum.
struct Diverge {
  float* sum;
  void run(std::size_t, auto lanes) const {
    if (threadIdx.x % 2 == 0) *sum = lanes.sum(1, [](std::size_t) { return 1.0F; });
  }
};

/// [2, 3] by [3, 4], column-major.
Values multiply(int lda, int ldb) {
  Bench bench;
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  const cuda::Owned<cublasHandle_t, cublasDestroy> owned(handle);
  cublasSetStream(handle, bench.stream());
  const float one = 1;
  const float zero = 0;
  float* c = bench.allocate(8);
  const cublasStatus_t status =
      cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 4, 3, &one, bench.upload({1, 2, 3, 4, 5, 6}),
                  lda, bench.upload({1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1}), ldb, &zero, c, 2);
  if (status != CUBLAS_STATUS_SUCCESS) throw Error(cublasGetStatusString(status));
  return bench.download(c, 8);
}

/// What comes of filling `count` floats at the address that `choose` gives.
std::string fill_in_child(std::size_t count, const std::function<float*(Bench&)>& choose) {
  return in_child([&] {
    Bench bench;
    cuda::operation_of(Fill{choose(bench), 1}, count).issue(bench.stream());
    cuda::check(cudaStreamSynchronize(bench.stream()));
  });
}

}  // namespace

TEST_SUITE_BEGIN("teeth");

TEST_CASE("each missing wait gives a wrong answer") {
  for (const std::string_view missing : {"nothing", "lead", "follow", "finish"}) {
    INFO(std::string(missing));
    const auto device = make_device();
    Values host{1, 2, 3, 4, 0, 0};
    const Device::Memory pin = device->pin(std::as_writable_bytes(std::span(host)));
    const DeviceArray<float> x(*device, 4);
    const DeviceArray<float> sums(*device, 2);
    const auto in = device->lane();
    const auto out = device->lane();
    in->upload(std::span(host).first(4), x.span());
    if (missing != "lead") in->lead();
    device->sum_rows(x.span(), sums.span());
    if (missing != "follow") out->follow();
    out->download(sums.span(), std::span(host).last(2));
    if (missing != "finish") out->finish();
    CHECK((host == Values{1, 2, 3, 4, 4, 6}) == (missing == "nothing"));
  }
}

TEST_CASE("an upload reads pinned memory late, and pageable memory at once") {
  for (const bool pinned : {true, false}) {
    const auto device = make_device();
    Values host{1};
    const Device::Memory pin =
        pinned ? device->pin(std::as_writable_bytes(std::span(host))) : Device::Memory();
    const DeviceArray<float> x(*device, 1);
    const auto lane = device->lane();
    lane->upload(host, x.span());
    host[0] = 2;
    CHECK(to_host(*device, x.span())[0] == 0);
    lane->finish();
    CHECK(to_host(*device, x.span())[0] == (pinned ? 2 : 1));
  }
}

TEST_CASE("a wait keeps the recording that it saw, and runs no more than that") {
  Bench writer;
  const Bench reader;
  const cuda::Event event = cuda::make_event();
  float* x = writer.allocate(1);
  cuda::operation_of(Fill{x, 1}, 1).issue(writer.stream());
  cuda::order(writer.stream(), reader.stream(), event);
  cuda::operation_of(Fill{x, 2}, 1).issue(writer.stream());
  cuda::check(cudaEventRecord(event.get(), writer.stream()));
  CHECK(reader.download(x, 1)[0] == 1);
}

TEST_CASE("the host cannot read device memory") {
  const std::string said = in_child([] {
    const auto device = make_device();
    const auto x = to_device(*device, Values{1});
    std::cerr << *x.span().address();
  });
  CHECK(said == "CUDA emulator: the host touched device memory\n[died]");
}

TEST_CASE("a wrong leading dimension is refused, or reaches outside its matrix") {
  CHECK(multiply(2, 3) == Values{1, 2, 3, 4, 5, 6, 9, 12});
  CHECK_CONTAINS(in_child([] { multiply(2, 2); }), "parameter number 10 had an illegal value");
  CHECK_CONTAINS(in_child([] { multiply(3, 3); }), "an illegal memory access");
  CHECK_CONTAINS(in_child([] { multiply(2, 4); }), "does not lie in one allocation");
}

TEST_CASE("fresh memory is poisoned") {
  Bench bench;
  const Values fresh = bench.download(bench.allocate(1001), 1001);
  CHECK(std::ranges::all_of(fresh, [](float x) { return std::isnan(x); }));
}

TEST_CASE("threads run out of order") {
  Bench bench;
  float* x = bench.upload(Values(21, 1));
  cuda::operation_of(RunningSum{x}, 20).issue(bench.stream());
  CHECK(bench.download(x, 21).back() < 21);
}

TEST_CASE("a kernel keeps to memory that is allocated on its device") {
  const auto ten = [](Bench& bench) { return bench.allocate(10); };
  CHECK(fill_in_child(10, ten).empty());
  CHECK_CONTAINS(fill_in_child(11, ten), "wrote past the end");
  CHECK_CONTAINS(fill_in_child(100, ten), "reached outside its allocation\n[died]");
  if (!emulator::kClearsPadding) return;
  CHECK_CONTAINS(fill_in_child(1, [](Bench&) { return Bench().allocate(1); }), "not allocated");
  Values host(1);
  CHECK_CONTAINS(fill_in_child(1, [&](Bench&) { return host.data(); }), "given host memory");
  Bench other(1);
  float* elsewhere = other.allocate(1);
  CHECK_CONTAINS(fill_in_child(1, [&](Bench&) { return elsewhere; }), "on its device");
}

TEST_CASE("a warp's lanes must all reach its reduction") {
  const std::string said = in_child([] {
    Bench bench;
    cuda::operation_of(Diverge{bench.allocate(1)}, 1).issue(bench.stream());
    cuda::check(cudaStreamSynchronize(bench.stream()));
  });
  CHECK_CONTAINS(said, "only some lanes of a warp");
}

TEST_CASE("a copy keeps within its allocation") {
  Bench bench;
  CHECK_CONTAINS(in_child([&] { bench.download(bench.allocate(3), 4); }), "invalid argument");
}

TEST_CASE("a thread does not inherit the current device") {
  Bench bench(1);
  float* x = bench.allocate(1);
  std::string error;
  std::thread([&] {
    error = error_from([&] { cuda::operation_of(Fill{x, 1}, 1).issue(bench.stream()); });
  }).join();
  CHECK_CONTAINS(error, "invalid resource handle");
}

TEST_CASE("two devices of one process take turns, on any thread, and round only if asked to") {
  const std::vector<GpuInfo> gpus = gpu_backend().gpus();
  const auto exact = gpu_backend().open(gpus.at(1).uuid, Math::fp32);
  const auto rounding = gpu_backend().open(gpus.at(2).uuid, Math::tf32);
  const auto product = [](Device& device, float value = 1.0001F) {
    const auto x = to_device(device, Values{value});
    const DeviceArray<float> y(device, 1);
    std::thread([&] {
      device.multiply(Matrix{x.span(), 1, 1}, {x.span(), 1, 1}, {}, y.span());
    }).join();
    return to_host(device, y.span())[0];
  };
  CHECK(product(*exact) == 1.0001F * 1.0001F);
  CHECK(product(*rounding) == 1);
  CHECK(product(*rounding, 1.002F) > 1);
  CHECK(product(*gpu_backend().open(gpus.at(0).uuid, Math::bf16), 1.002F) == 1);
}

TEST_SUITE_END();
}  // namespace drover::test
