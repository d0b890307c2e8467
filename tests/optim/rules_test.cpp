// Rules that PyTorch lacks, against values worked out by hand.
#include <doctest/doctest.h>

#include "drover/ps/server/shard.h"

#include "support/arrays.h"

namespace drover::test {
namespace {

struct Push {
  float gradient;
  std::int64_t staleness;
  double weight_after;
};

void check_pushes(const Learning& learning, const std::vector<Push>& pushes) {
  const std::unique_ptr<Device> device = make_device();
  Shard shard(*device, 1, learning);
  const DeviceArray<float> gradient(*device, 1);
  for (const Push& push : pushes) {
    device->upload(std::span(&push.gradient, 1), gradient.span());
    shard.apply(gradient.span(), 1, 1, push.staleness);
    float weight = 0;
    device->download(shard.weights(), std::span(&weight, 1));
    CHECK(weight == doctest::Approx(push.weight_after).epsilon(1e-6));
  }
}

}  // namespace

TEST_SUITE_BEGIN("device");

TEST_CASE("OAA gains while it agrees, and backs off at an overshoot") {
  check_pushes({{.name = "oaa"}, {.lr = 0.1}},
               {{1, 0, -0.198}, {1, 0, -0.4949951511}, {-1, 0, -0.4814719511}});
}

TEST_CASE("FedBuff weighs by the buffers missed, and drops what missed too many") {
  const double third = -1.5 - (4 / std::sqrt(2) + 6) / 2;
  check_pushes(
      {{.name = "fedbuff", .buffer = 2, .drop_after = 1}, {.lr = 1}},
      {{1, 0, 0}, {2, 1, -1.5}, {4, 1, -1.5}, {6, 1, third}, {99, 3, third}, {8, 0, third - 4}});
}

TEST_CASE("delayed Nesterov moves by each push at once, and by the momentum once for all") {
  // The momentum is 2 after the second push, and 0.5 * 2 + 4 = 5 after the fourth.
  check_pushes({{.name = "delayed-nesterov", .momentum = 0.5, .buffer = 2}, {.lr = 1}},
               {{1, 0, -0.5}, {3, 1, -3}, {2, 1, -4}, {6, 1, -9.5}});
}

TEST_SUITE_END();

}  // namespace drover::test
