#include "drover/ps/client/table_part.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "drover/core/cpu/cpu_device.h"
#include "drover/optim/optimizer.h"
#include "drover/optim/row_optimizer.h"
#include "drover/ps/server/shard.h"
#include "drover/ps/server/table_shard.h"

namespace drover::service {
namespace {

class DensePart final : public TablePart {
 public:
  DensePart(const TableSpec& spec, std::size_t size)
      : lr_(spec.lr),
        optimizer_({.name = spec.optimizer}),
        shard_(*cpu_, size, {{.name = spec.optimizer}}),
        steps_(ceil_div(size, kPieceFloats)) {}

  void serve(const Piece& piece, const Payload& request, const Payload& answer) override {
    const std::span<float> given = (piece.verb == Verb::get ? answer : request).as<float>();
    const Range range{piece.first, piece.first + given.size()};
    if (range.end > shard_.size()) throw Error("a call named values beyond its table");
    const std::span<float> own(range.of(shard_.image()).address(), range.size());
    if (piece.verb == Verb::get) {
      std::ranges::copy(own, given.begin());
    } else if (piece.verb == Verb::add) {
      std::ranges::transform(own, given, own.begin(), std::plus());
    } else {
      shard_.apply_to(range, optimizer_,
                      {.gradient = {given.data(), given.size()},
                       .lr = lr_,
                       .step = ++steps_[piece.first / kPieceFloats]});
    }
  }

 private:
  double lr_;
  Optimizer optimizer_;
  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
  Shard shard_;
  std::vector<std::int64_t> steps_;  // By piece, for the pieces of two calls may interleave.
};

class SparsePart final : public TablePart {
 public:
  explicit SparsePart(const TableSpec& spec)
      : width_(spec.size),
        time_{.lr = static_cast<float>(spec.lr)},
        shard_({.name = spec.optimizer}, width_) {}

  void serve(const Piece& piece, const Payload& request, const Payload& answer) override {
    const KeyedRows given(request, piece.verb == Verb::get ? 0 : width_);
    if (piece.verb == Verb::get) {
      shard_.read(given.keys, time_, answer.as<float>(given.keys.size() * width_), false);
    } else if (piece.verb == Verb::add) {
      shard_.add(given.keys, time_, given.values);
    } else {
      shard_.update(given.keys, time_, given.values, 1);
      ++time_.steps;
    }
  }

 private:
  std::size_t width_;
  RowTime time_;  // With no penalties, its clock need not advance.
  TableShard shard_;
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
  if (spec.sparse) return std::make_unique<SparsePart>(spec);
  return std::make_unique<DensePart>(spec, part_of_table(spec.size, servers, server).size());
}

}  // namespace drover::service
