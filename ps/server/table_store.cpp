#include "drover/ps/server/table_store.h"

#include <algorithm>
#include <array>
#include <utility>

namespace drover {

TableStore::TableStore(Node& node, Options options)
    : node_(node),
      options_(std::move(options)),
      row_floats_(row_rules().at(options_.learning.optimizer.name).row_floats(options_.width)),
      optimizer_(row_rules()
                     .at(options_.learning.optimizer.name)
                     .make(options_.learning.optimizer, options_.width)),
      table_(row_floats_, options_.max_bytes) {}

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
  const RowTime time = now();
  const std::function create = [this, &time](Key key, float* row) {
    row[0] = time.clock;
    if (options_.initialise) options_.initialise(key, {row + 1, options_.width});
  };
  const float scale = clip_factor(squared_norm, options_.learning.clip_norm);
  std::array<float*, kBlock> found{};
  for (std::size_t first = 0; first < keys_.size(); first += kBlock) {
    const std::span rows = std::span(found).first(std::min(kBlock, keys_.size() - first));
    table_.find_or_add(keys_.subspan(first, rows.size()), rows, create);
    optimizer_->update(rows, time, &gradient_[first * options_.width], scale);
  }
  clock_ += time.lr;
  progress_ = {progress_.steps + 1, progress_.samples + samples};
  warn_if_full();
}

void TableStore::warn_if_full() {
  if (!table_.cramped() || std::exchange(warned_, true)) return;
  node_.send(kCoordinatorRank, wire::Full{options_.shard, table_.rows(), options_.max_bytes});
}

Payload TableStore::read(const wire::ReturnAddress& address, const Payload& request,
                         double /*staleness*/) {
  const std::size_t width = options_.width;
  const std::span<const Key> keys = request.as<Key>();
  Payload reply = node_.transport().buffer(keys.size() * width * sizeof(float));
  const std::span<float> weights = reply.as<float>();
  std::ranges::fill(weights, 0.0F);

  const RowTime time = now();
  const bool initialises = options_.initialise && address.read == wire::Read::to_train;
  std::array<float*, kBlock> found{};
  for (std::size_t first = 0; first < keys.size(); first += kBlock) {
    const std::span rows = std::span(found).first(std::min(kBlock, keys.size() - first));
    table_.find(keys.subspan(first, rows.size()), rows);
    optimizer_->read(rows, time, &weights[first * width]);
    for (std::size_t i = first; initialises && i < first + rows.size(); ++i) {
      if (rows[i - first] == nullptr)
        options_.initialise(keys[i], weights.subspan(i * width, width));
    }
  }
  return reply;
}

void TableStore::obey(const Message& message) {
  if (message.is<wire::Export>()) {
    auto [cursor, most] = message.as<wire::Export>();
    Payload chunk = copy_.empty() ? export_rows(cursor, most) : copy_.pop();
    node_.send(message.source, wire::Exported{cursor}, std::move(chunk));
  } else if (message.is<wire::Import>()) {
    import_rows(message);
    node_.send(message.source, measure(false));
  } else {
    const auto order = message.as<wire::Measure>();
    wire::Measured result = measure(order.norms);
    result.copied = order.copy_rows > 0 && copy_rows(order.copy_rows);
    node_.send(message.source, result);
  }
}

bool TableStore::copy_rows(std::size_t at_once) {
  const std::size_t bytes = KeyedRows::bytes_for(table_.rows(), row_floats_ + options_.width);
  if (table_.bytes() + static_cast<double>(bytes) > options_.max_bytes) return false;
  std::uint64_t cursor = 0;
  for (Payload chunk; !(chunk = export_rows(cursor, at_once)).bytes().empty();)
    copy_.push(std::move(chunk));
  return true;
}

void TableStore::import_rows(const Message& message) {
  progress_ = message.as<wire::Import>().progress;
  clock_ = message.as<wire::Import>().clock;
  if (table_.rows() == 0) table_.reserve(message.as<wire::Import>().rows_to_expect);
  const KeyedRows stored(message.payload, row_floats_);
  std::vector<float*> rows(stored.keys.size());
  table_.find_or_add(stored.keys, rows, [](Key, float* row) { row[0] = 1; });
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::copy_n(&stored.values[i * row_floats_], row_floats_, rows[i]);
  }
  warn_if_full();
}

Payload TableStore::export_rows(std::uint64_t& cursor, std::size_t most) {
  std::vector<Key> keys(std::min<std::size_t>(most, table_.rows()));
  std::vector<float*> rows(keys.size());
  rows.resize(table_.scan(cursor, keys, rows));

  const std::size_t floats = row_floats_ + options_.width;
  Payload payload = node_.transport().buffer(KeyedRows::bytes_for(rows.size(), floats));
  const KeyedRows out(payload, floats);
  std::copy_n(keys.begin(), rows.size(), out.keys.begin());
  float* next = out.values.data();
  for (const float* row : rows) next = std::copy_n(row, row_floats_, next);
  optimizer_->read(rows, now(), next);
  return payload;
}

wire::Measured TableStore::measure(bool norms) {
  wire::Measured result{options_.shard, progress_, clock_, table_.rows(), table_.bytes()};
  if (!norms) return result;
  std::array<Key, kBlock> keys{};
  std::array<float*, kBlock> rows{};
  std::vector<float> weights(kBlock * options_.width);
  std::uint64_t cursor = 0;
  while (const std::size_t count = table_.scan(cursor, keys, rows)) {
    optimizer_->read(std::span(rows).first(count), now(), weights.data());
    result.norms.add(std::span(weights).first(count * options_.width));
  }
  return result;
}

}  // namespace drover
