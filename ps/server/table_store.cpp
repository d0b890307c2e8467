#include "drover/ps/server/table_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace drover {

TableStore::TableStore(Node& node, Options options)
    : node_(node),
      options_(std::move(options)),
      shard_(options_.learning.optimizer, options_.width, options_.initialise, options_.max_bytes) {
}

RowTime TableStore::now() const {
  return {static_cast<float>(clock_), static_cast<float>(progress_.steps),
          static_cast<float>(options_.learning.schedule.after(progress_))};
}

void TableStore::combine(std::span<const Term> terms) {
  const std::size_t width = options_.width;
  if (terms.size() == 1 && terms[0].share == 1) {
    const KeyedRows push(terms[0].gradient, width);
    keys_ = push.keys;
    gradient_ = push.values;
    return;
  }

  std::size_t most = 0;
  for (const Term& term : terms) most += KeyedRows(term.gradient, width).keys.size();
  summed_keys_.clear(most);
  sum_.assign(most * width, 0);
  for (const Term& term : terms) {
    const KeyedRows push(term.gradient, width);
    for (std::size_t i = 0; i < push.keys.size(); ++i) {
      float* sum = &sum_[summed_keys_.add(push.keys[i]) * width];
      for (std::size_t j = 0; j < width; ++j) sum[j] += term.share * push.values[i * width + j];
    }
  }
  keys_ = summed_keys_.keys();
  gradient_ = std::span(sum_).first(keys_.size() * width);
}

ExactSum TableStore::squares() const {
  ExactSum sum;
  for (const float g : gradient_) sum.add(g * g);
  return sum;
}

void TableStore::apply(double squared_norm, std::int64_t samples, std::int64_t /*staleness*/) {
  const std::lock_guard lock(mutex_);
  const RowTime time = now();
  if (options_.min_count > 1) admit();
  shard_.update(keys_, time, gradient_, clip_factor(squared_norm, options_.learning.clip_norm));
  clock_ += time.lr;
  if ((progress_.samples + samples) / options_.epoch > progress_.samples / options_.epoch &&
      candidates_.rows() > 0)
    candidates_.clear();
  progress_ = {progress_.steps + 1, progress_.samples + samples};
  // A row that is still negative from the last sweep has not been written since.
  if (options_.evict_after > 0 && progress_.steps % options_.evict_after == 0)
    shard_.table().filter([](float* row) { return (row[0] = -row[0]) < 0; });
  warn_if_full();
}

/// Leaves out of the update the keys that have not earned a row.
void TableStore::admit() {
  std::vector<float*> rows(keys_.size());
  shard_.table().find(keys_, rows);
  std::vector<Key> unknown;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] == nullptr) unknown.push_back(keys_[i]);
  }
  std::vector<float*> counts(unknown.size());
  candidates_.find_or_add(unknown, counts, [](Key, float* count) { *count = -1; });

  admitted_keys_.clear();
  admitted_gradient_.clear();
  for (std::size_t i = 0, next = 0; i < rows.size(); ++i) {
    if (rows[i] == nullptr) {
      float& count = *counts[next++];
      count = std::max(count, 0.0F) + 1;
      if (count < static_cast<float>(options_.min_count)) continue;
    }
    admitted_keys_.push_back(keys_[i]);
    std::ranges::copy(gradient_.subspan(i * options_.width, options_.width),
                      std::back_inserter(admitted_gradient_));
  }
  keys_ = admitted_keys_;
  gradient_ = admitted_gradient_;
}

void TableStore::warn_if_full() {
  const bool full =
      shard_.table().cramped() || (candidates_.rows() > 0 && bytes() > options_.max_bytes);
  if (!full || std::exchange(warned_, true)) return;
  node_.send(kCoordinatorRank,
             wire::Full{options_.shard, shard_.table().rows(), options_.max_bytes});
}

Payload TableStore::read(const wire::ReturnAddress& address, const Payload& request,
                         double /*staleness*/) {
  const std::size_t width = options_.width;
  const std::span<const Key> keys = request.as<Key>();
  Payload reply = node_.transport().buffer(keys.size() * width * sizeof(float));
  shard_.read(keys, now(), reply.as<float>(),
              address.read == wire::Read::to_train && options_.min_count == 1);
  return reply;
}

void TableStore::obey(const Message& message) {
  if (message.is<wire::BeginExport>()) {
    node_.send(message.source,
               message.as<wire::BeginExport>().only_count
                   ? wire::Exporting{.shard = options_.shard, .rows_in_all = shard_.table().rows()}
                   : begin_export(RowTable::Snapshot::alone));
  } else if (message.is<wire::Export>()) {
    const auto [count, table] = message.as<wire::Export>();
    node_.send(message.source, wire::Exported{}, export_rows(count, table.candidates));
  } else if (message.is<wire::Import>()) {
    import_rows(message);
    node_.send(message.source, measure(false));
  } else {
    node_.send(message.source, measure(message.as<wire::Measure>().norms));
  }
}

void TableStore::import_rows(const Message& message) {
  const auto order = message.as<wire::Import>();
  const KeyedRows stored(message.payload, order.table.candidates ? 1 : shard_.row_floats());
  import_rows(order, stored.keys, stored.values);
}

void TableStore::import_rows(const wire::Import& order, std::span<const Key> keys,
                             std::span<const float> rows) {
  const std::lock_guard lock(mutex_);
  progress_ = order.progress;
  clock_ = order.clock;
  RowTable& table = order.table.candidates ? candidates_ : shard_.table();
  const std::size_t floats = order.table.candidates ? 1 : shard_.row_floats();
  if (table.rows() == 0) table.reserve(order.rows_to_expect);
  std::vector<float*> places(keys.size());
  table.find_or_add(keys, places, [](Key, float* row) { row[0] = 1; });
  for (std::size_t i = 0; i < keys.size(); ++i) std::copy_n(&rows[i * floats], floats, places[i]);
  warn_if_full();
}

wire::Exporting TableStore::begin_export(RowTable::Snapshot kind) {
  using Snapshot = RowTable::Snapshot;
  const std::lock_guard lock(mutex_);
  RowTable& table = shard_.table();
  if (kind == Snapshot::changes && 2 * table.changed_rows() >= table.rows()) kind = Snapshot::base;
  exported_at_ = now();
  return {options_.shard,
          clock_,
          exported_at_.lr,
          kind == Snapshot::changes,
          table.take_snapshot(kind),
          table.rows(),
          candidates_.take_snapshot(Snapshot::alone)};
}

Payload TableStore::export_rows(std::size_t count, bool candidates) {
  const std::size_t stored = candidates ? 1 : shard_.row_floats();
  const std::size_t floats = stored + (candidates ? 0 : options_.width);
  Payload payload = node_.transport().buffer(KeyedRows::bytes_for(count, floats));
  const KeyedRows out(payload, floats);
  std::unique_lock lock(mutex_);
  if ((candidates ? candidates_ : shard_.table()).read_snapshot(out.keys, out.values) < count)
    throw Error(
        fmt::format("server {} was asked for more rows than its snapshot has", options_.shard));
  const RowTime time = exported_at_;
  lock.unlock();

  if (candidates) return payload;
  std::vector<float*> rows(count);
  for (std::size_t i = 0; i < count; ++i) rows[i] = &out.values[i * stored];
  shard_.optimizer().read(rows, time, out.values.data() + count * stored);
  return payload;
}

wire::Measured TableStore::measure(bool norms) {
  wire::Measured result{options_.shard, progress_, clock_, shard_.table().rows(), bytes()};
  if (!norms) return result;
  constexpr std::size_t kBlock = TableShard::kBlock;
  std::array<Key, kBlock> keys{};
  std::array<float*, kBlock> rows{};
  std::vector<float> weights(kBlock * options_.width);
  std::uint64_t cursor = 0;
  while (const std::size_t count = shard_.table().scan(cursor, keys, rows)) {
    shard_.optimizer().read(std::span(rows).first(count), now(), weights.data());
    result.norms.add(std::span(weights).first(count * options_.width));
    for (std::size_t row = 1; row <= count; ++row) {
      for (const double v :
           std::span(weights).first(row * options_.width).last(options_.learning.optimizer.factors))
        result.norms.squared_factors += v * v;
    }
  }
  return result;
}

}  // namespace drover
