#include "drover/ps/client/table_part.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "drover/core/cpu/cpu_device.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"
#include "drover/ps/server/row_table.h"

namespace drover::service {
namespace {

void add_to(std::span<float> sum, std::span<const float> values) {
  std::ranges::transform(sum, values, sum.begin(), std::plus());
}

class DensePart final : public TablePart {
 public:
  DensePart(const TableSpec& spec, std::size_t size)
      : lr_(spec.lr),
        optimizer_({.name = spec.optimizer}),
        values_(size),
        state_(optimizer_.state_names().size(), values_),
        steps_(ceil_div(size, kPieceFloats)) {}

  void serve(const Piece& piece, const Payload& request, const Payload& answer) override {
    const std::span<float> given = (piece.verb == Verb::get ? answer : request).as<float>();
    if (piece.first + given.size() > values_.size())
      throw Error("a call named values beyond its table");
    const std::span<float> own = std::span(values_).subspan(piece.first, given.size());
    if (piece.verb == Verb::get) return static_cast<void>(std::ranges::copy(own, given.begin()));
    if (piece.verb == Verb::add) return add_to(own, given);

    Update update{.weights = {own.data(), own.size()},
                  .gradient = {given.data(), given.size()},
                  .lr = lr_,
                  .step = ++steps_[piece.first / kPieceFloats]};
    for (std::size_t i = 0; i < state_.size(); ++i)
      update.state.at(i) = {&state_[i][piece.first], own.size()};
    optimizer_.apply(*cpu_, update);
  }

 private:
  double lr_;
  Optimizer optimizer_;
  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
  std::vector<float> values_;
  std::vector<std::vector<float>> state_;
  std::vector<std::int64_t> steps_;  // By piece, for the pieces of two calls may interleave.
};

class SparsePart final : public TablePart {
 public:
  SparsePart(const TableSpec& spec, const RowRuleInfo& rule)
      : width_(spec.size),
        time_{.lr = static_cast<float>(spec.lr)},
        optimizer_(rule.make({.name = spec.optimizer}, width_)),
        table_(rule.row_floats(width_)) {}

  void serve(const Piece& piece, const Payload& request, const Payload& answer) override {
    const KeyedRows given(request, piece.verb == Verb::get ? 0 : width_);
    rows_.resize(given.keys.size());
    if (piece.verb == Verb::get) {
      const std::span<float> values = answer.as<float>(rows_.size() * width_);
      std::ranges::fill(values, 0);
      table_.find(given.keys, rows_);
      return optimizer_->read(rows_, time_, values.data());
    }
    table_.find_or_add(given.keys, rows_, [&](Key, float* row) { row[0] = time_.clock; });
    if (piece.verb == Verb::update) return optimizer_->update(rows_, time_, given.values.data(), 1);
    for (std::size_t i = 0; i < rows_.size(); ++i)
      add_to({rows_[i] + 1, width_}, given.values.subspan(i * width_, width_));
  }

 private:
  std::size_t width_;
  RowTime time_;  // With no penalties, it need not advance.
  std::unique_ptr<RowOptimizer> optimizer_;
  RowTable table_;
  std::vector<float*> rows_;
};

}  // namespace

void check_table(const TableSpec& spec) {
  constexpr std::size_t kWidest = kPieceFloats / 4;
  const std::string where = "the table " + quote(spec.name);
  if (spec.size == 0 || (spec.sparse && spec.size > kWidest))
    throw InputError(where, fmt::format("it needs at least one value, and a row has at most {}",
                                        format_count(kWidest)));
  if (!std::isfinite(spec.lr) || spec.lr <= 0)
    throw InputError(where, "its step size must be above 0");
  spec.sparse ? static_cast<void>(row_rules().at(spec.optimizer))
              : static_cast<void>(update_rules().at(spec.optimizer));
}

std::unique_ptr<TablePart> make_table_part(const TableSpec& spec, int servers, int server) {
  if (spec.sparse) return std::make_unique<SparsePart>(spec, row_rules().at(spec.optimizer));
  return std::make_unique<DensePart>(spec, part_of_table(spec.size, servers, server).size());
}

}  // namespace drover::service
