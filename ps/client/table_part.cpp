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
  DensePart(const TableSpec& spec, Range range)
      : lr_(spec.lr),
        range_(range),
        datasets_(datasets_of(spec)),
        optimizer_({.name = spec.optimizer}),
        shard_(*cpu_, range.size(), {{.name = spec.optimizer}}),
        steps_(ceil_div(range.size(), kPieceFloats)) {}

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

  Saved save(const hdf5::Object& group) override {
    for (std::size_t i = 0; i < datasets_.size(); ++i) group.write<float>(datasets_[i], array(i));
    return {range_.size(), steps_.empty() ? 0 : std::ranges::max(steps_)};
  }

  void load(const hdf5::Object& group, std::int64_t steps) override {
    for (std::size_t i = 0; i < datasets_.size(); ++i)
      group.open(datasets_[i]).read_flat(range_.begin, array(i));
    std::ranges::fill(steps_, steps);
  }

 private:
  std::span<float> array(std::size_t index) {
    return {shard_.image().address() + index * range_.size(), range_.size()};
  }

  double lr_;
  Range range_;
  std::vector<std::string> datasets_;
  Optimizer optimizer_;
  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
  Shard shard_;
  std::vector<std::int64_t> steps_;  // By piece, for the pieces of two calls may interleave.
};

class SparsePart final : public TablePart {
 public:
  SparsePart(const TableSpec& spec, std::size_t servers, std::size_t server)
      : width_(spec.size),
        servers_(servers),
        server_(server),
        datasets_(datasets_of(spec)),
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

  Saved save(const hdf5::Object& group) override {
    const std::size_t size = shard_.table().rows();
    group.create<Key>("keys", {size});
    for (const std::string& name : datasets_) group.create<float>(name, {size, width_});
    std::vector<Key> keys(chunk_rows());
    std::vector<float*> rows(keys.size());
    std::uint64_t cursor = 0;
    std::size_t first = 0;
    while (const std::size_t count = shard_.table().scan(cursor, keys, rows)) {
      group.open("keys").write_rows<Key>(first, std::span(keys).first(count));
      std::vector<float> values(count * width_);
      shard_.optimizer().read(std::span(rows).first(count), time_, values.data());
      for (std::size_t array = 0; array < datasets_.size(); ++array) {
        for (std::size_t i = 0; array > 0 && i < count; ++i)
          std::copy_n(rows[i] + 1 + array * width_, width_, &values[i * width_]);
        group.open(datasets_[array]).write_rows<float>(first, values);
      }
      first += count;
    }
    return {size, static_cast<std::int64_t>(time_.steps)};
  }

  void load(const hdf5::Object& group, std::int64_t steps) override {
    time_.steps = static_cast<float>(steps);
    shard_.table().clear();
    shard_.table().reserve(group.open("keys").dimensions().at(0) / servers_);
    const std::vector<std::int64_t> sizes = group.open("rows_by_server").read<std::int64_t>();
    for (std::size_t first = 0, saver = 0; saver < sizes.size(); first += sizes[saver++]) {
      if (!share_keys(saver, sizes.size(), server_, servers_)) continue;
      const Range saved{first, first + sizes[saver]};
      for (std::size_t row = saved.begin; row < saved.end; row += chunk_rows())
        load_rows(group, saved.overlap({row, row + chunk_rows()}));
    }
  }

 private:
  std::size_t chunk_rows() const { return 4 * kPieceFloats / width_; }

  void load_rows(const hdf5::Object& group, Range range) {
    std::vector<Key> keys(range.size());
    group.open("keys").read_rows(range.begin, std::span(keys));
    std::vector<std::size_t> own;
    for (std::size_t i = 0; i < range.size(); ++i) {
      if (shard_of_key(keys[i], servers_) != server_) continue;
      keys[own.size()] = keys[i];
      own.push_back(i);
    }
    std::vector<float*> rows(own.size());
    shard_.table().find_or_add(std::span(keys).first(own.size()), rows,
                               [&](Key, float* row) { *row = time_.clock; });
    std::vector<float> values(range.size() * width_);
    for (std::size_t array = 0; array < datasets_.size(); ++array) {
      group.open(datasets_[array]).read_rows(range.begin, std::span(values));
      for (std::size_t i = 0; i < own.size(); ++i)
        std::copy_n(&values[own[i] * width_], width_, rows[i] + 1 + array * width_);
    }
  }

  std::size_t width_;
  std::size_t servers_, server_;
  std::vector<std::string> datasets_;
  RowTime time_;  // With no penalties, its clock need not advance.
  TableShard shard_;
};

}  // namespace

std::vector<std::string> datasets_of(const TableSpec& spec) {
  std::vector<std::string> names = spec.sparse ? row_rules().at(spec.optimizer).state
                                               : Optimizer({.name = spec.optimizer}).state_names();
  names.insert(names.begin(), "values");
  return names;
}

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
  if (spec.sparse) return std::make_unique<SparsePart>(spec, servers, server);
  return std::make_unique<DensePart>(spec, part_of_table(spec.size, servers, server));
}

}  // namespace drover::service
