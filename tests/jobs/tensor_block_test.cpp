#include "drover/jobs/checkpoint/tensor_block.h"

#include <doctest/doctest.h>

#include <numeric>

#include "drover/core/random.h"

namespace drover::test {
namespace {

/// Each value's place in the dataset, in C order.
std::vector<std::size_t> places_of(const hdf5::Hyperslab& slab, const hdf5::Dimensions& shape) {
  std::vector<std::size_t> places{0};
  for (std::size_t at = 0; at < shape.size(); ++at) {
    std::vector<std::size_t> longer;
    for (const std::size_t outer : places) {
      for (std::size_t i = 0; i < slab.count[at] * slab.block[at]; ++i)
        longer.push_back(outer * shape[at] + slab.start[at] + i / slab.block[at] * slab.stride[at] +
                         i % slab.block[at]);
    }
    places = longer;
  }
  return places;
}

}  // namespace

TEST_SUITE_BEGIN("jobs");

TEST_CASE("the blocks of any two shards make up the tensor that PyTorch would have") {
  Random random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const std::size_t out = 1 + random.below(5);
    const std::size_t c = 1 + random.below(4);
    const std::size_t k = 1 + random.below(3);
    const std::vector<Parameter> kinds{
        {"conv", {out, c, k, k}, {{out, 1}, {c, out}, {k * k, c * out}}},
        {"dense", {out, c * k}, {{out, 1}, {c, out}, {k, c * out}}},
        {"plain", {out, c, k}, {{out * c * k, 1}}},
        {"scalar", {}, {{1, 1}}},
        Parameter::like("norm", {c, k, out, true}, 0)};
    Parameter tensor = kinds[trial % kinds.size()];
    tensor.offset = 3;
    std::vector<float> flat(tensor.size() + 6);
    std::iota(flat.begin(), flat.end(), 1);

    const std::size_t cut = random.below(flat.size());
    std::vector<float> dataset(tensor.size());
    std::vector<float> back(flat.size());
    for (const Range shard : {Range{0, cut}, Range{cut, flat.size()}}) {
      for (const TensorBlock& block : TensorBlock::cut(tensor, shard)) {
        std::vector<float> values(block.size());
        block.gather(shard.of(std::span(flat)), values);
        block.scatter(values, shard.of(std::span(back)));
        const std::vector<std::size_t> places = places_of(block.place(), tensor.shape);
        REQUIRE(places.size() == values.size());
        for (std::size_t i = 0; i < places.size(); ++i) dataset.at(places[i]) += values[i];
      }
    }
    REQUIRE(dataset == tensor.to_torch(flat));
    REQUIRE(tensor.to_torch(back) == dataset);
  }
}

TEST_SUITE_END();

}  // namespace drover::test
