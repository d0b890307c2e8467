// Each operation against a literal loop in double precision, on sizes that are not round.
#include <doctest/doctest.h>

#include <limits>

#include "support/arrays.h"

namespace drover::test {
namespace {

constexpr double kTolerance = 1e-4;

/// An output that starts as garbage, so that an operation must overwrite all of it.
DeviceArray<float> dirty(Device& device, std::size_t size) {
  return to_device(device, std::vector<float>(size, std::numeric_limits<float>::quiet_NaN()));
}

void rectify(std::vector<double>& values) {
  for (double& value : values) value = std::max(value, 0.0);
}

Sliding random_window(Random& random, bool pooling) {
  Sliding w{.channels = 1 + random.below(pooling ? 70 : 9), .kernel = 1 + random.below(4)};
  w.stride = 1 + random.below(3);
  w.padding = random.below(pooling ? w.kernel / 2 + 1 : w.kernel + 2);
  w.height = w.kernel + random.below(12);
  w.width = w.kernel + random.below(12);
  return w;
}

/// Calls visit(position, cell of the kernel, pixel) wherever the window covers a pixel.
template <class Visit>
void slide(const Sliding& w, std::size_t images, Visit visit) {
  for (std::size_t position = 0; position < images * w.positions(); ++position) {
    for (std::size_t cell = 0; cell < w.kernel * w.kernel; ++cell) {
      const std::size_t y = position / w.out_width() % w.out_height() * w.stride + cell / w.kernel;
      const std::size_t x = position % w.out_width() * w.stride + cell % w.kernel;
      if (y < w.padding || y >= w.height + w.padding || x < w.padding || x >= w.width + w.padding)
        continue;
      visit(position, cell,
            (position / w.positions() * w.height + y - w.padding) * w.width + x - w.padding);
    }
  }
}

}  // namespace

TEST_SUITE_BEGIN("device");

TEST_CASE("dense products, for any shape, transposition and share of zeros") {
  Random random(1);
  for (int trial = 0; trial < 120; ++trial) {
    CAPTURE(trial);
    const auto device = make_device(1 + trial % 3);
    const std::size_t limit = trial % 2 == 0 ? 20 : 330;
    const std::size_t m = 1 + random.below(limit);
    const std::size_t n = 1 + random.below(limit);
    const std::size_t k = 1 + random.below(trial % 10 == 1 ? 2600 : limit);
    const bool flip_a = random.below(2) == 1;
    const bool flip_b = random.below(2) == 1;
    const auto a = random_floats(random, m * k, std::min(1.0, random.uniform(0, 1.3)));
    const auto b = random_floats(random, k * n);
    const auto bias = random_floats(random, random.below(2) * n);

    std::vector<double> want(m * n);
    for (std::size_t i = 0; i < m * n; ++i) {
      want[i] = bias.empty() ? 0 : bias[i % n];
      for (std::size_t p = 0; p < k; ++p) {
        want[i] += double{a[flip_a ? p * m + i / n : i / n * k + p]} *
                   b[flip_b ? i % n * k + p : p * n + i % n];
      }
    }
    const bool relu = trial % 7 < 3;
    if (relu) rectify(want);
    const auto c = dirty(*device, m * n);
    device->multiply(Matrix{to_device(*device, a).span(), m, k, flip_a},
                     Matrix{to_device(*device, b).span(), k, n, flip_b},
                     {to_device(*device, bias).span(), relu}, c.span());
    check_close(to_host(*device, c.span()), want, k > limit ? 3 * kTolerance : kTolerance);
  }
}

TEST_CASE("products that are large enough for a library, exact and with rounded inputs") {
  Random random(8);
  for (int trial = 0; trial < 8; ++trial) {
    CAPTURE(trial);
    const bool rounds = trial >= 4;
    const auto device = make_device(1 + trial % 2, rounds ? Math::bf16 : Math::fp32);
    const std::size_t m = 500 + random.below(40);
    const std::size_t n = 580 + random.below(40);
    const std::size_t k = 540 + random.below(40);
    const bool flip_a = trial % 4 == 1 || trial % 4 == 3;
    const bool flip_b = trial % 4 >= 2;
    const auto a = random_floats(random, m * k);
    const auto b = random_floats(random, k * n);
    const auto bias = random_floats(random, n);
    const auto c = dirty(*device, m * n);
    device->multiply(Matrix{to_device(*device, a).span(), m, k, flip_a},
                     Matrix{to_device(*device, b).span(), k, n, flip_b},
                     {to_device(*device, bias).span(), true}, c.span());
    const std::vector<float> got = to_host(*device, c.span());
    double worst = 0;
    for (std::size_t i = trial; i < m * n; i += 97) {
      double want = bias[i % n];
      for (std::size_t p = 0; p < k; ++p) {
        want += double{a[flip_a ? p * m + i / n : i / n * k + p]} *
                b[flip_b ? i % n * k + p : p * n + i % n];
      }
      REQUIRE(std::isfinite(got[i]));
      worst = std::max(worst, std::abs(got[i] - std::max(want, 0.0)));
    }
    CHECK(worst < (rounds ? 0.4 : 5 * kTolerance));
  }
}

TEST_CASE("a sparse gradient keeps its precision at any scale, and shows what is not finite") {
  const auto device = make_device();
  const auto starts = to_device<std::uint64_t>(*device, {0, 2, 3});
  const auto columns = to_device<std::uint32_t>(*device, {0, 1, 1});
  const auto values = to_device<float>(*device, {1, 2, 3});
  const auto rows = to_device<std::uint32_t>(*device, {0, 1});
  const auto gradient = [&](float first, float second) {
    const auto dw = dirty(*device, 3);
    device->multiply_transposed(
        SparseMatrix{starts.span(), columns.span(), values.span(), rows.span()},
        {to_device<float>(*device, {first, second}).span(), 2, 1}, dw.span());
    return to_host(*device, dw.span());
  };
  for (const float scale : {0.0F, 0x1p-100F, 1.0F, 0x1p100F})
    CHECK(gradient(scale, -2 * scale) == std::vector<float>{scale, -4 * scale, 0});
  CHECK(!std::isfinite(gradient(1, std::numeric_limits<float>::quiet_NaN())[1]));
  CHECK(!std::isfinite(gradient(std::numeric_limits<float>::infinity(), 1)[0]));
}

TEST_CASE("sparse products, with empty and repeated rows") {
  Random random(2);
  for (int trial = 0; trial < 30; ++trial) {
    CAPTURE(trial);
    const auto device = make_device(1 + trial % 3);
    const std::size_t stored = 1 + random.below(50);
    const std::size_t k = 1 + random.below(900);
    const std::size_t n = trial % 2 == 0 ? 1 : 1 + random.below(70);
    const auto dense = random_floats(random, stored * k, random.uniform(0, 0.3) * (trial % 5));
    std::vector<std::uint64_t> starts{0};
    std::vector<std::uint32_t> columns;
    std::vector<float> values;
    for (std::size_t i = 0; i < dense.size(); ++i) {
      if (dense[i] != 0) columns.push_back(i % k), values.push_back(dense[i]);
      if (i % k == k - 1) starts.push_back(values.size());
    }
    std::vector<std::uint32_t> rows(1 + random.below(90));
    for (std::uint32_t& row : rows) row = random.below(stored);
    const auto w = random_floats(random, k * n);
    const auto bias = random_floats(random, n);
    const auto dy = random_floats(random, rows.size() * n);

    std::vector<double> want_y(rows.size() * n);
    std::vector<double> want_dw(k * n);
    for (std::size_t i = 0; i < want_y.size(); ++i) {
      want_y[i] = bias[i % n];
      for (std::size_t p = 0; p < k; ++p) {
        want_y[i] += double{dense[rows[i / n] * k + p]} * w[p * n + i % n];
        want_dw[p * n + i % n] += double{dense[rows[i / n] * k + p]} * dy[i];
      }
    }
    const auto on_starts = to_device(*device, starts);
    const auto on_columns = to_device(*device, columns);
    const auto on_values = to_device(*device, values);
    const auto on_rows = to_device(*device, rows);
    const SparseMatrix x{on_starts.span(), on_columns.span(), on_values.span(), on_rows.span()};
    const bool relu = trial % 7 < 3;
    if (relu) rectify(want_y);
    const auto y = dirty(*device, want_y.size());
    const auto dw = dirty(*device, want_dw.size());
    device->multiply(x, {to_device(*device, w).span(), k, n},
                     {to_device(*device, bias).span(), relu}, y.span());
    device->multiply_transposed(x, {to_device(*device, dy).span(), rows.size(), n}, dw.span());
    check_close(to_host(*device, y.span()), want_y, kTolerance);
    check_close(to_host(*device, dw.span()), want_dw, kTolerance);
  }
}

TEST_CASE("a convolution leaves a blank background exactly blank") {
  const Sliding w{.height = 9, .width = 10, .channels = 16, .kernel = 3, .padding = 1};
  const auto device = make_device();
  Random random(7);
  const auto weights = to_device(*device, random_floats(random, w.patch_size() * w.channels));
  const auto convolution = device->convolution(w, w.channels, 1);
  for (std::size_t lit = 0; lit < w.positions(); ++lit) {
    std::vector<float> x(w.image_size());
    x[lit * w.channels + lit % w.channels] = 0.3F;
    std::vector<bool> reached(w.positions());
    slide(w, 1, [&](std::size_t position, std::size_t, std::size_t pixel) {
      if (pixel == lit) reached[position] = true;
    });
    const auto y = dirty(*device, x.size());
    convolution->forward(to_device(*device, x).span(), weights.span(), {}, y.span());
    const std::vector<float> got = to_host(*device, y.span());
    for (std::size_t i = 0; i < got.size(); ++i) REQUIRE((got[i] != 0) == reached[i / w.channels]);
  }
}

TEST_CASE("convolution and both its gradients") {
  Random random(3);
  for (int trial = 0; trial < 60; ++trial) {
    CAPTURE(trial);
    const auto device = make_device(1 + trial % 3);
    Sliding w = random_window(random, false);
    const std::size_t images = 1 + random.below(9);
    std::size_t filters = 1 + random.below(trial % 4 == 0 ? 140 : 20);
    if (trial % 3 ==
        trial / 3 % 3) {  // Shapes that suit Winograd's transform and sparse gradients.
      w.channels = 16 * (1 + random.below(3));
      if (trial % 2 == 0 && std::min(w.height, w.width) >= 3)
        w.kernel = 3, w.stride = 1, filters = round_up(filters, 16);
    }
    const auto x = random_floats(random, images * w.image_size(), trial % 8 == 0 ? 0.2 : 1);
    const auto weights = random_floats(random, w.patch_size() * filters);
    const auto bias = random_floats(random, filters);
    const auto dy =
        random_floats(random, images * w.positions() * filters, trial % 5 < 3 ? 0.15 : 1);

    std::vector<double> want_y(dy.size());
    std::vector<double> want_dw(weights.size());
    std::vector<double> want_dx(x.size());
    for (std::size_t i = 0; i < want_y.size(); ++i) want_y[i] = bias[i % filters];
    slide(w, images, [&](std::size_t position, std::size_t cell, std::size_t pixel) {
      for (std::size_t pair = 0; pair < w.channels * filters; ++pair) {
        const std::size_t in = pixel * w.channels + pair / filters;
        const std::size_t out = position * filters + pair % filters;
        const std::size_t weight = cell * w.channels * filters + pair;
        want_y[out] += double{x[in]} * weights[weight];
        want_dw[weight] += double{x[in]} * dy[out];
        want_dx[in] += double{weights[weight]} * dy[out];
      }
    });

    const bool relu = trial % 7 < 3;
    if (relu) rectify(want_y);
    const auto convolution = device->convolution(w, filters, images + random.below(3));
    const auto on_x = to_device(*device, x);
    const auto on_w = to_device(*device, weights);
    for (int repeat = 0; repeat < 2; ++repeat) {  // Scratch space must carry nothing over.
      const auto y = dirty(*device, dy.size());
      const auto dw = dirty(*device, weights.size());
      const auto dx = dirty(*device, x.size());
      convolution->forward(on_x.span(), on_w.span(), {to_device(*device, bias).span(), relu},
                           y.span());
      convolution->backward(on_x.span(), on_w.span(), to_device(*device, dy).span(), dw.span(),
                            dx.span());
      check_close(to_host(*device, y.span()), want_y, kTolerance);
      check_close(to_host(*device, dw.span()), want_dw, 3 * kTolerance);
      check_close(to_host(*device, dx.span()), want_dx, kTolerance);
    }
  }
}

TEST_CASE("max-pooling sends each gradient to the first of equal inputs") {
  Random random(4);
  for (int trial = 0; trial < 60; ++trial) {
    CAPTURE(trial);
    const auto device = make_device(1 + trial % 3);
    const Sliding w = random_window(random, true);
    const std::size_t images = 1 + random.below(9);
    auto x = random_floats(random, images * w.image_size());
    for (float& value : x) value = std::round(value) - 3;  // Ties, and less than any padding of 0.
    const auto dy = random_floats(random, images * w.positions() * w.channels);

    std::vector<double> want_y(dy.size(), -1e9);
    std::vector<std::size_t> winner(dy.size());
    slide(w, images, [&](std::size_t position, std::size_t, std::size_t pixel) {
      for (std::size_t c = 0; c < w.channels; ++c) {
        const std::size_t out = position * w.channels + c;
        if (x[pixel * w.channels + c] > want_y[out])
          want_y[out] = x[winner[out] = pixel * w.channels + c];
      }
    });
    std::vector<double> want_dx(x.size());
    for (std::size_t out = 0; out < dy.size(); ++out) want_dx[winner[out]] += dy[out];

    const auto on_x = to_device(*device, x);
    const auto y = dirty(*device, dy.size());
    const auto dx = dirty(*device, x.size());
    device->max_pool(w, on_x.span(), y.span());
    device->max_pool_backward(w, on_x.span(), y.span(), to_device(*device, dy).span(), dx.span());
    check_close(to_host(*device, y.span()), want_y, 0);
    check_close(to_host(*device, dx.span()), want_dx, kTolerance);
  }
}

TEST_CASE("reductions") {
  Random random(5);
  for (int trial = 0; trial < 20; ++trial) {
    const auto device = make_device(1 + trial % 3);
    const std::size_t width = 1 + random.below(300);
    auto x = random_floats(random, width * (1 + random.below(trial % 2 == 0 ? 9 : 900)));
    std::vector<double> want(width);
    double squares = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      want[i % width] += x[i];
      squares += double{x[i]} * x[i];
    }
    const auto sum = dirty(*device, width);
    device->sum_rows(to_device(*device, x).span(), sum.span());
    check_close(to_host(*device, sum.span()), want, kTolerance);
    CHECK(device->squared_norm(to_device(*device, x).span()) == doctest::Approx(squares));
    x[random.below(x.size())] = std::numeric_limits<float>::quiet_NaN();
    CHECK(std::isnan(device->squared_norm(to_device(*device, x).span())));
  }
}

TEST_SUITE_END();
}  // namespace drover::test
