#include "drover/workers/data/readers/synthetic.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "drover/core/random.h"
#include "drover/core/registry.h"
#include "drover/core/spec.h"

namespace drover {
namespace {

constexpr std::string_view kPrefix = "synthetic:";
constexpr std::int64_t kMostFeatures = Shape::kMaxSize;
constexpr std::int64_t kMostClasses = 100'000;

/// What there is to learn: a standard normal for each index, the same for every row and split.
struct Truth {
  std::uint64_t key;
  double operator[](std::uint64_t index) const { return Random(random_bits(key, index)).normal(); }
};

/// One kind of data. `append` adds a row's features and returns its label.
struct Recipe {
  Storage storage;
  Shape shape;
  double row_bytes;
  std::function<double(const Truth&, Random&, Dataset&)> append;
};

/// Gaussian clouds, about five deviations apart at the default noise.
Recipe classification(Spec& spec) {
  const std::size_t features = spec.integer("features", 1, kMostFeatures, 20);
  const std::size_t classes = spec.integer("classes", 2, kMostClasses, 2);
  const double noise = spec.real("noise", 0, 1e6, 1);
  const double spread = 3.5 / std::sqrt(static_cast<double>(features));
  return {Storage::floats,
          {features},
          4 * static_cast<double>(features),
          [=](const Truth& centres, Random& random, Dataset& data) {
            const std::size_t label = random.below(classes);
            for (std::size_t j = 0; j < features; ++j) {
              data.values.push_back(static_cast<float>(spread * centres[label * features + j] +
                                                       noise * random.normal()));
            }
            return static_cast<double>(label);
          }};
}

/// A linear function of normal features, with a variance near 1, plus noise.
Recipe regression(Spec& spec) {
  const std::size_t features = spec.integer("features", 1, kMostFeatures, 20);
  const double noise = spec.real("noise", 0, 1e6, 0.1);
  return {Storage::floats,
          {features},
          4 * static_cast<double>(features),
          [=](const Truth& weights, Random& random, Dataset& data) {
            double sum = 0;
            for (std::size_t j = 0; j < features; ++j) {
              sum += weights[j] * data.values.emplace_back(static_cast<float>(random.normal()));
            }
            return sum / std::sqrt(static_cast<double>(features)) + noise * random.normal();
          }};
}

/// Binary features, one from each of `nonzeros` fields, and labels from a logistic model.
Recipe sparse(Spec& spec) {
  const std::int64_t features = spec.integer("features", 1, std::int64_t{1} << 62U, 1000);
  const std::size_t nonzeros = spec.integer("nonzeros", 1, std::min(features, kMostFeatures),
                                            std::min<std::int64_t>(10, features));
  const std::size_t field = features / nonzeros;
  return {Storage::sparse,
          {static_cast<std::size_t>(features)},
          8 * static_cast<double>(nonzeros),
          [=](const Truth& weights, Random& random, Dataset& data) {
            double margin = 0;
            for (std::size_t j = 0; j < nonzeros; ++j) {
              const std::size_t column = j * field + random.below(field);
              data.add_entry(column, 1);
              margin += 4 * weights[column] / std::sqrt(static_cast<double>(nonzeros));
            }
            data.starts.push_back(data.values.size());
            return random.uniform() < 1 / (1 + std::exp(-margin)) ? 1.0 : 0.0;
          }};
}

/// A grey pattern of 2x2 blocks for each class, plus noise.
Recipe images(Spec& spec) {
  const std::size_t side = spec.integer("side", 1, 4096, 28);
  const std::size_t classes = spec.integer("classes", 2, kMostClasses, 10);
  const double noise = spec.real("noise", 0, 1e6, 1);
  return {Storage::bytes,
          {1, side, side, true},
          static_cast<double>(side * side),
          [=](const Truth& patterns, Random& random, Dataset& data) {
            const std::size_t label = random.below(classes);
            for (std::size_t i = 0; i < side * side; ++i) {
              const double shade = patterns[(label * side + i / side / 2) * side + i % side / 2];
              const double pixel = 64 + 32 * (shade + noise * random.normal());
              data.bytes.push_back(static_cast<std::uint8_t>(std::clamp(pixel, 0.0, 255.0)));
            }
            return static_cast<double>(label);
          }};
}

}  // namespace

bool is_synthetic(std::string_view name) {
  return name.starts_with(kPrefix);
}

Dataset make_synthetic(const std::string& name, Split split, const Share& share) {
  static const Registry<Recipe (*)(Spec&)> kinds("kind of synthetic data",
                                                 {{"classification", classification},
                                                  {"regression", regression},
                                                  {"sparse", sparse},
                                                  {"images", images}});
  Spec spec(std::string_view(name).substr(kPrefix.size()), ":,");
  const auto make_recipe = kinds.at(spec.name());
  const std::size_t train_rows = spec.integer("rows", 1, std::int64_t{1} << 40U, 10'000);
  const Recipe recipe = make_recipe(spec);
  const std::uint64_t seed = spec.integer("seed", 0, std::numeric_limits<std::int64_t>::max(), 1);
  spec.finish();

  const std::size_t rows = split == Split::train ? train_rows : ceil_div(train_rows, 5);
  const std::size_t mine = share.rows_of(rows);
  share.require_room(name, mine, static_cast<double>(mine) * (recipe.row_bytes + 20));
  Dataset data{recipe.storage, recipe.shape};
  if (recipe.storage == Storage::sparse) {
    data.starts = {0};
  } else {
    share.reserve(mine, data);
  }
  const Truth truth{stream_key(seed, Purpose::synthetic)};
  const auto append = [&](std::size_t row, Dataset& to) {
    Random random(stream_key(seed, Purpose::synthetic, split == Split::train ? 1 : 2, row));
    return recipe.append(truth, random, to);
  };
  const bool dealt = share.dealer != nullptr;  // Then the owner may follow from the label.
  for (std::size_t row = dealt ? 0 : share.index; row < rows; row += dealt ? 1 : share.count) {
    throw_if_stopped(share.stop);
    Dataset trial;
    if (share.claims(row, dealt ? append(row, trial) : 0, data))
      data.labels.push_back(append(row, data));
    share.relieve(name, data);
  }
  return data;
}

}  // namespace drover
