// Whole training steps, and what they rest on, on the device under test against the CPU.
#include <doctest/doctest.h>

#include <algorithm>
#include <limits>
#include <map>
#include <thread>

#include "drover/ps/server/shard.h"
#include "drover/workers/data/augmentation.h"
#include "drover/workers/data/batch_schedule.h"
#include "drover/workers/data/data_loader.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/nn/layer_kernels.h"
#include "drover/workers/nn/network.h"

#include "support/arrays.h"

namespace drover::test {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct Exercise {
  std::string data;
  std::string model;
};

struct Outcome {
  std::vector<float> losses;  // Of each step, and then of an evaluation.
  std::vector<float> shard;   // The weights and the optimizer's state.
};

/// A large epsilon, or the adaptive rules would turn a gradient of rounding noise into a full step.
OptimizerOptions options_for(const std::string& optimizer) {
  return {.name = optimizer, .l2 = 1e-3, .epsilon = 1e-2};
}

/// Two passes, each of which ends in a short batch.
Outcome train(Device& device, const Exercise& exercise, const std::string& optimizer) {
  constexpr std::size_t kBatch = 13;
  Dataset data = load_splits({exercise.data}, {}, {}).train;
  const Goal goal = goal_of(exercise.model);
  const Problem problem = pose_problem(goal, Profile::of(data, goal), "", {}, "");
  const BatchSchedule batch_schedule{data.rows(), kBatch,
                                     static_cast<std::int64_t>(ceil_div(data.rows(), kBatch))};
  DataLoader loader(device, std::move(data), problem, kBatch);
  Network network(device, design(exercise.model, problem, true), kBatch);
  const std::size_t size = network.model().size();
  const DeviceArray<float> gradient(device, size);
  Shard shard(device, size, {options_for(optimizer), {.lr = 0.02}, 1});
  Outcome outcome{.shard = std::vector<float>(shard.image_size())};
  network.model().initialise(1, std::span(outcome.shard).first(size));
  shard.load(outcome.shard, {});

  for (std::int64_t step = 0; step < 2 * batch_schedule.batches_per_pass; ++step) {
    const Batch batch =
        loader.shuffled(batch_schedule.pass_of(step), batch_schedule.positions_of(step));
    network.differentiate(shard.weights(), batch, step, gradient.span());
    shard.apply(gradient.span(), device.squared_norm(gradient.span()),
                batch_schedule.samples_of({step}));
    outcome.losses.push_back(static_cast<float>(network.take_score().mean_loss()));
  }
  network.measure(shard.weights(), loader.in_order({0, kBatch}));
  network.evaluate(shard.weights(), loader.in_order({3, 10}));
  outcome.losses.push_back(static_cast<float>(network.take_score().mean_loss()));
  shard.save(outcome.shard);
  return outcome;
}

void check_training(const Exercise& exercise,
                    const std::vector<std::string>& optimizers = update_rules().names()) {
  const auto device = make_device(2);
  for (const std::string& optimizer : optimizers) {
    INFO(exercise.model, " with ", optimizer);
    const Outcome want = train(*make_cpu_device(1), exercise, optimizer);
    const Outcome got = train(*device, exercise, optimizer);
    check_close(got.losses, want.losses, 1e-4);
    check_close(got.shard, want.shard, 1e-4);
    CHECK(train(*device, exercise, optimizer).shard == got.shard);
  }
}

/// Weights and an optimizer's state, whose steps are judged on the device or on the host.
struct Stepper {
  static constexpr std::size_t kSize = 333;
  static constexpr double kMaxNorm = 5;

  Stepper(Device& on, const std::string& name) : device(on), optimizer(options_for(name)) {}

  void step(const std::vector<float>& values, bool on_device) {
    const DeviceArray<float> gradient = to_device(device, values);
    Update update{.weights = arrays.span().first(kSize), .gradient = gradient.span()};
    for (std::size_t i = 0; i < Update::kMaxState; ++i)
      update.state.at(i) = arrays.span().subspan((1 + i) * kSize, kSize);
    update.lr = 0.1;
    update.step = ++steps;
    if (on_device) {
      device.add_squared_norm(gradient.span(), norm.span());
      device.for_each(
          1, JudgeKernel{norm.span().address(), verdict.span().address(), kMaxNorm, update.step});
      update.verdict = verdict.span();
    } else {
      update.gradient_scale = clip_factor(device.squared_norm(gradient.span()), kMaxNorm);
    }
    optimizer.apply(device, update);
  }

  std::vector<float> image() const { return to_host(device, arrays.span()); }
  Verdict last_verdict() const {
    Verdict copy{};
    device.download(verdict.span(), std::span(&copy, 1));
    return copy;
  }

  Device& device;
  Optimizer optimizer;
  DeviceArray<float> arrays{device, (1 + Update::kMaxState) * kSize};
  DeviceArray<double> norm{device, 1};
  DeviceArray<Verdict> verdict{device, 1};
  std::int64_t steps = 0;
};

void relu(Device& device, ConstFloats from, Floats to) {
  device.for_each(to.size(),
                  layers::ActivateKernel<layers::ReluFunction>{from.address(), to.address()});
}

}  // namespace

TEST_SUITE_BEGIN("device");

TEST_CASE("an MLP trains as on the CPU, and repeats bit for bit") {
  check_training({"synthetic:classification,rows=47,features=37,classes=5", "mlp:29,11"});
  check_training({"synthetic:regression,rows=47,features=7", "linear"});
}

TEST_CASE("a net with every type of layer trains as on the CPU") {
  const std::string model =
      "pad:2:1,conv:5:3,relu,maxpool:3:2:1,residual,conv:7:2:2:1,tanh,dropout:0.2,flatten,dense:19,"
      "relu";
  const std::string normalised =
      "conv:3:3:bias=0,batchnorm,gelu,avgpool:3:1:1,layernorm,basicblock:3,basicblock:5:2,silu,"
      "globalpool,dense:7,sigmoid";
  // An lstm needs sequences, which test_rl_updates.py gives it on both devices.
  for (const std::string& layer : layer_types().names())
    CHECK((model + normalised + "lstm").find(layer) != std::string::npos);
  check_training({"synthetic:images,rows=31,side=8,classes=3", normalised}, {"momentum"});
  check_training({"synthetic:images,rows=31,side=11,classes=3", model});
}

TEST_CASE("augmenting gives every move and mirror image, evenly, and nothing else") {
  constexpr int kHeight = 3, kWidth = 4, kChannels = 2, kImages = 1800;
  const Shape shape{kChannels, kHeight, kWidth, true};
  std::map<std::vector<float>, int> counts;
  for (int choice = 0; choice < 18; ++choice) {
    std::vector<float> image;
    for (int i = 0; i < kHeight * kWidth * kChannels; ++i) {
      const int column = i / kChannels % kWidth;
      const int y = i / kChannels / kWidth + choice % 3 - 1;
      const int x = (choice < 9 ? column : kWidth - 1 - column) + choice / 3 % 3 - 1;
      const bool inside = y >= 0 && y < kHeight && x >= 0 && x < kWidth;
      image.push_back(
          static_cast<float>(inside ? 1 + (y * kWidth + x) * kChannels + i % kChannels : 0));
    }
    counts[image] = 0;
  }
  const auto device = make_device(2);
  std::vector<float> images(kImages * shape.size());
  for (std::size_t i = 0; i < images.size(); ++i)
    images[i] = static_cast<float>(1 + i % shape.size());
  const auto dense = to_device(*device, images);
  const DeviceArray<std::uint32_t> rows(*device, kImages);
  const Augmenter augmenter(*device, Augmentation::parse("crop,flip"), shape, kImages);
  const auto augment = [&](std::uint64_t key) {
    return to_host(*device, augmenter.apply({rows.span(), {}, dense.span()}, key).dense);
  };
  const std::vector<float> got = augment(1);
  for (const float* image = got.data(); image < got.data() + got.size(); image += shape.size())
    ++counts[{image, image + shape.size()}];
  CHECK(counts.size() == 18);
  for (const auto& entry : counts) CHECK(std::abs(entry.second - 100) < 40);
  CHECK(augment(1) == got);
  CHECK(augment(2) != got);
}

TEST_CASE("sparse rows train as on the CPU") {
  check_training({"synthetic:sparse,rows=47,features=301,nonzeros=9", "logistic"});
  check_training({"synthetic:sparse,rows=47,features=301,nonzeros=9", "mlp:7"});
}

TEST_CASE("a convolution too large to unfold at once matches the CPU") {
  constexpr std::size_t kImages = 41;
  constexpr std::size_t kFilters = 2;
  const Sliding window{.height = 29, .width = 31, .channels = 19, .kernel = 5, .padding = 2};
  const auto results = [&](Device& device) {
    Random random(1);
    const auto x = to_device(device, random_floats(random, kImages * window.image_size()));
    const auto w = to_device(device, random_floats(random, window.patch_size() * kFilters));
    const auto dy =
        to_device(device, random_floats(random, kImages * window.positions() * kFilters, 0.05));
    const DeviceArray<float> y(device, dy.span().size());
    const DeviceArray<float> dw(device, w.span().size());
    const DeviceArray<float> dx(device, x.span().size());
    const auto convolution = device.convolution(window, kFilters, kImages);
    convolution->forward(x.span(), w.span(), {}, y.span());
    convolution->backward(x.span(), w.span(), dy.span(), dw.span(), dx.span());
    return std::vector{to_host(device, y.span()), to_host(device, dw.span()),
                       to_host(device, dx.span())};
  };
  const auto want = results(*make_cpu_device(1));
  const auto got = results(*make_device(2));
  for (std::size_t i = 0; i < want.size(); ++i) check_close(got[i], want[i], 1e-3);
}

TEST_CASE("lanes keep their order with arithmetic, through pinned memory or not") {
  constexpr std::size_t kSize = 1003;
  const auto device = make_device();
  Random random(2);
  for (const bool pinned : {true, false}) {
    std::vector<float> host(2 * kSize);
    const Device::Memory pin =
        pinned ? device->pin(std::as_writable_bytes(std::span(host))) : Device::Memory();
    const std::span<float> sent = std::span(host).first(kSize);
    const std::span<float> received = std::span(host).last(kSize);
    const DeviceArray<float> x(*device, kSize);
    const DeviceArray<float> y(*device, kSize);
    const auto in = device->lane();
    const auto out = device->lane();
    for (int round = 0; round < 3; ++round) {
      std::vector<float> want = random_floats(random, kSize);
      std::ranges::copy(want, sent.begin());
      in->follow();
      in->upload(sent, x.span());
      in->lead();
      relu(*device, x.span(), y.span());
      out->follow();
      out->download(y.span(), received);
      out->lead();
      device->zero(y.span());
      CHECK(device->squared_norm(y.span()) == 0);
      out->finish();
      for (float& value : want) value = std::max(value, 0.0F);
      CHECK(std::ranges::equal(received, want));
    }
  }
}

TEST_CASE("a device passes from thread to thread") {
  const auto device = make_device();
  const auto x = to_device(*device, std::vector<float>{-1, 3, 4});
  const DeviceArray<float> y(*device, 3);
  std::thread([&] { relu(*device, x.span(), y.span()); }).join();
  CHECK(device->squared_norm(y.span()) == 25);
}

TEST_CASE("squared norms add up on the device") {
  const auto device = make_device(2);
  Random random(3);
  const DeviceArray<double> total(*device, 1);
  double want = 0;
  for (const std::size_t size : {1, 0, 33, 2049, 1'100'003}) {
    const std::vector<float> values = random_floats(random, size);
    for (const float x : values) want += double{x} * x;
    device->add_squared_norm(to_device(*device, values).span(), total.span());
    double got = 0;
    device->download(total.span(), std::span(&got, 1));
    CHECK(got == doctest::Approx(want));
  }
}

TEST_CASE("a verdict clips as the host would, and no step follows a gradient that is not finite") {
  const auto device = make_device();
  const auto cpu = make_cpu_device(1);
  Random random(4);
  for (const std::string& optimizer : update_rules().names()) {
    for (const float bad : {kNan, std::numeric_limits<float>::infinity()}) {
      INFO(optimizer, " with ", bad);
      Stepper judged(*device, optimizer);
      Stepper reference(*cpu, optimizer);
      for (const double density : {1.0, 0.01, 1.0}) {
        const std::vector<float> gradient = random_floats(random, Stepper::kSize, density);
        judged.step(gradient, true);
        reference.step(gradient, false);
        CHECK((judged.last_verdict().gradient_scale < 1) == (density == 1));
      }
      const std::vector<float> before = judged.image();
      check_close(before, reference.image(), 1e-5);
      CHECK(judged.last_verdict().rejected_step == 0);

      std::vector<float> gradient = random_floats(random, Stepper::kSize);
      gradient.back() = bad;
      judged.step(gradient, true);
      judged.step(random_floats(random, Stepper::kSize), true);
      CHECK(judged.image() == before);
      CHECK(judged.last_verdict().rejected_step == 4);
    }
  }
}

TEST_SUITE_END();
}  // namespace drover::test
