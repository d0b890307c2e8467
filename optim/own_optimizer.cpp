#include "drover/optim/own_optimizer.h"

#include <algorithm>
#include <array>
#include <optional>

#include "drover/core/on_host.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"

namespace drover {
namespace {

void apply_on_host(const OwnOptimizer& rule, Device& device, const OptimizerOptions& options,
                   const Update& update) {
  Verdict verdict{update.gradient_scale, 0};
  if (!update.verdict.empty()) device.download(update.verdict, std::span(&verdict, 1));
  if (verdict.rejected_step != 0) return;

  OnHost weights(device, update.weights);
  OnHost moved(device, update.moved);
  OnHost gradient(device, update.gradient);
  std::array<std::optional<OnHost<float>>, Update::kMaxState> state;
  for (std::size_t i = 0; i < rule.state.size(); ++i)
    state.at(i).emplace(device, update.state.at(i));

  constexpr std::size_t kBlock = 2048;  // So that its arrays stay in cache.
  std::array<float, kBlock> whole_gradient;
  std::array<std::span<float>, Update::kMaxState> states;
  for (std::size_t first = 0; first < update.weights.size(); first += kBlock) {
    const Range block{first, std::min(first + kBlock, update.weights.size())};
    const std::span<float> w = block.of(weights.span());
    std::ranges::transform(
        block.of(gradient.span()), w, whole_gradient.begin(), [&](float g, float weight) {
          return verdict.gradient_scale * g + static_cast<float>(options.l2) * weight;
        });
    for (std::size_t i = 0; i < rule.state.size(); ++i)
      states.at(i) = block.of(state.at(i).value().span());
    const std::span<float> change =
        update.moved.empty() ? std::span<float>() : block.of(moved.span());
    std::copy_n(w.begin(), change.size(), change.begin());
    rule.apply({w, std::span(whole_gradient).first(w.size()),
                std::span(states).first(rule.state.size()), static_cast<float>(update.lr),
                update.step});
    std::ranges::transform(w, change, change.begin(), std::minus());
  }

  weights.commit();
  moved.commit();
  for (std::size_t i = 0; i < rule.state.size(); ++i) state.at(i).value().commit();
}

}  // namespace

void register_optimizer(const std::string& name, const OwnOptimizer& rule) {
  if (name == "auto" || row_rules().contains(name))
    throw Error(fmt::format("the optimizer {} is registered already", quote(name)));
  if (!rule.apply || !(rule.default_lr > 0) || rule.state.size() > Update::kMaxState) {
    throw Error(fmt::format(
        "the optimizer {} needs a function, a step size above 0, and at most {} arrays of state",
        quote(name), Update::kMaxState));
  }
  if (!(rule.momentum >= 0 && rule.momentum < 1))
    throw Error(fmt::format("the optimizer {} needs a momentum from 0 and below 1", quote(name)));
  update_rules().add(name,
                     {name,
                      {rule.default_lr, rule.default_lr},
                      {},
                      [state = rule.state](const OptimizerOptions&) { return state; },
                      [momentum = rule.momentum](const OptimizerOptions&) { return momentum; },
                      std::bind_front(apply_on_host, rule)});
}

}  // namespace drover
