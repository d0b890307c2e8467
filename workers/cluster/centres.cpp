#include "drover/workers/cluster/centres.h"

#include <fmt/format.h>

#include "drover/workers/nn/layer.h"

namespace drover::kmeans {
namespace {

/// It only lays the tensors out. An Assigner does the arithmetic.
class Centres final : public Layer {
 public:
  Centres(std::size_t clusters, std::size_t features)
      : Layer({clusters}), clusters_(clusters), features_(features) {}

  std::vector<Parameter> parameters() const override {
    return {{"centres", {clusters_, features_}, {{clusters_, 1}, {features_, clusters_}}},
            {"counts", {clusters_}, {{clusters_, 1}}}};
  }
  std::string torch() const override { return ""; }
  void forward(const Pass& /*pass*/) override { throw Error("k-means is no network"); }
  void backward(const Pass& pass, const Gradients& /*grad*/) override { forward(pass); }

 private:
  std::size_t clusters_, features_;
};

}  // namespace

std::optional<std::size_t> clusters_of(std::string_view model) {
  constexpr std::int64_t kMostClusters = 100'000;
  const bool registered = named_models().contains(model) || layer_types().contains("kmeans");
  if (model.substr(0, model.find(':')) != "kmeans" || registered) return std::nullopt;
  Spec spec(model, ":");
  const std::int64_t clusters = spec.integer("count of clusters", 1, kMostClusters);
  spec.finish();
  return clusters;
}

Architecture design(std::size_t clusters, const Problem& problem) {
  const std::string name = fmt::format("kmeans:{}", clusters);
  return {.input = {problem.shape.size()},
          .layers = {name},
          .loss = LossKind::squared_distance,
          .built = {{name, [clusters](const Shape& input) {
                       return std::make_unique<Centres>(clusters, input.size());
                     }}}};
}

}  // namespace drover::kmeans
