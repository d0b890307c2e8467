#include "drover/jobs/checkpoint/table_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"

namespace drover {
namespace {

bool has_same_penalties(const hdf5::Object& lazy, const OptimizerOptions& optimizer) {
  const auto l2 = lazy.get<double>("l2");
  const double factor_l2 = lazy.has_attribute("factor_l2") ? lazy.get<double>("factor_l2") : l2;
  return lazy.get<double>("l1") == optimizer.l1 && l2 == optimizer.l2 &&
         factor_l2 == optimizer.l2_of_factors();
}

std::vector<float> read_column(const hdf5::Object& file, const std::string& path, std::size_t width,
                               Range range) {
  const hdf5::Object dataset = file.open(path);
  if (dataset.dimensions() != hdf5::Dimensions{file.open("table/keys").dimensions().at(0), width})
    throw Error("its table is malformed");
  std::vector<float> values(range.size() * width);
  dataset.read_rows(range.begin, std::span(values));
  return values;
}

std::vector<float> read_stored_rows(const hdf5::Object& file, const TableLayout& layout,
                                    Range range);

/// As they were when the table was saved.
std::vector<float> read_weights(const hdf5::Object& file, std::size_t width, Range range) {
  std::vector<float> weights = read_column(file, "table/weights", width, range);
  const std::optional<StoredRule> rule = read_rule(file);
  if (!rule || !rule->layout.is_lazy()) return weights;
  std::vector<float> stored = read_stored_rows(file, rule->layout, range);
  std::vector<float*> rows(range.size());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = &stored[i * rule->layout.row_floats()];
  const OptimizerOptions& optimizer = rule->layout.optimizer;
  row_rules().at(optimizer.name).make(optimizer, width)->read(rows, rule->time, weights.data());
  return weights;
}

std::vector<float> read_stored_rows(const hdf5::Object& file, const TableLayout& layout,
                                    Range range) {
  const hdf5::Object table = file.open("table");
  const auto clock = static_cast<float>(table.get<double>("clock"));
  const std::size_t floats = layout.row_floats();
  std::vector<float> rows(range.size() * floats, clock);
  const auto place = [&](std::span<const float> values, std::size_t offset, std::size_t width) {
    for (std::size_t i = 0; i < range.size(); ++i) {
      for (std::size_t j = 0; j < width; ++j) rows[i * floats + offset + j] = values[i * width + j];
    }
  };
  // Under other penalties, the rows start afresh from their weights as they were saved.
  const bool lazy = layout.is_lazy() && table.has("lazy") &&
                    has_same_penalties(table.open("lazy"), layout.optimizer);
  if (!lazy) place(read_weights(file, layout.model.width(), range), 1, layout.model.width());
  for (const TableLayout::Column& column : layout.columns()) {
    if (lazy || !column.path.starts_with("table/lazy/"))
      place(read_column(file, column.path, column.width, range), column.offset, column.width);
  }

  bool sound = clock >= 1 && all_finite(rows);
  for (std::size_t i = 0; i < range.size(); ++i) sound = sound && std::abs(rows[i * floats]) >= 1;
  if (!sound) throw Error("its table holds values that are out of range");
  return rows;
}

std::vector<float> read_counts(const hdf5::Object& file, Range range) {
  std::vector<float> counts(range.size());
  file.open("table/candidates/counts").read_rows(range.begin, std::span(counts));
  if (!std::ranges::all_of(counts, [](float count) { return count >= 1; }))
    throw Error("its counts of keys are out of range");
  return counts;
}

/// The weights in rows that have no state.
std::vector<float> without_stamps(const TableChunk& chunk, std::size_t width) {
  std::vector<float> weights(chunk.keys.size() * width);
  for (std::size_t i = 0; i < chunk.keys.size(); ++i)
    std::copy_n(&chunk.rows[i * (1 + width) + 1], width, &weights[i * width]);
  return weights;
}

}  // namespace

void TableReader::start(const hdf5::Object& file) {
  const std::vector<StoredShard> stored = read_shards(file);
  rows_in_all_ = options_.candidates ? stored.back().candidates.end
                 : file.open("table").has("incremental")
                     ? file.open("table/incremental").get<std::int64_t>("keys")
                     : stored.back().changes.end;
  std::vector<Run>& runs = runs_.emplace();
  for (std::size_t shard = stored.size(); shard-- > 0;) {
    if (!share_keys(shard, stored.size(), options_.shard, options_.shards)) continue;
    const auto& [base, changes, candidates] = stored[shard];
    if (options_.candidates) {
      runs.push_back({candidates});
    } else {
      runs.insert(runs.end(), {{changes}, {base, changes}});
    }
  }
}

TableChunk TableReader::next(const hdf5::Object& file) {
  if (!runs_) start(file);
  // Layouts that differ only in their state must cut the rows alike.
  const std::size_t most = TableLayout{.model = layout_.model}.chunk_rows();
  TableChunk chunk{file.open("table").get<double>("clock"), rows_in_all_};
  for (std::vector<Run>& runs = runs_.value(); chunk.keys.empty() && !runs.empty();) {
    Run& run = runs.back();
    note_changes(file, std::exchange(run.changes, {}));
    const Range range = run.rows.overlap({0, run.rows.begin + most});
    if (range.size() == 0) {
      runs.pop_back();
      changed_.clear();
      continue;
    }
    run.rows.begin = range.end;
    chunk.keys.resize(range.size());
    file.open(options_.candidates ? "table/candidates/keys" : "table/keys")
        .read_rows(range.begin, std::span(chunk.keys));
    chunk.rows =
        options_.candidates ? read_counts(file, range) : read_stored_rows(file, layout_, range);
    if (options_.shards > 1 || changed_.rows() > 0) drop_unwanted(chunk);
  }
  return chunk;
}

void TableReader::note_changes(const hdf5::Object& file, Range changes) {
  constexpr std::size_t kAtOnce = 1 << 16;
  changed_.reserve(changes.size());
  for (std::size_t first = changes.begin; first < changes.end; first += kAtOnce) {
    std::vector<Key> keys(std::min(kAtOnce, changes.end - first));
    std::vector<float*> rows(keys.size());
    file.open("table/keys").read_rows(first, std::span(keys));
    changed_.find_or_add(keys, rows, [](Key, float* row) { *row = 1; });
  }
}

void TableReader::drop_unwanted(TableChunk& chunk) const {
  const std::size_t floats = chunk.rows.size() / chunk.keys.size();
  std::vector<float*> changed(chunk.keys.size());
  changed_.find(chunk.keys, changed);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < changed.size(); ++i) {
    if (changed[i] != nullptr || shard_of_key(chunk.keys[i], options_.shards) != options_.shard)
      continue;
    for (std::size_t j = 0; j < floats; ++j)
      chunk.rows[kept * floats + j] = chunk.rows[i * floats + j];
    chunk.keys[kept++] = chunk.keys[i];
  }
  chunk.keys.resize(kept);
  chunk.rows.resize(kept * floats);
}

void copy_weights(const hdf5::Object& from, const hdf5::Object& to, const TableLayout& layout) {
  const TableLayout weights_only{.model = layout.model};
  const std::size_t width = layout.model.width();
  TableReader reader(weights_only);
  TableChunk chunk = reader.next(from);
  TableWriter writer(to, layout, chunk.rows_in_all, RowTime().clock);
  for (; !chunk.keys.empty(); chunk = reader.next(from)) {
    const std::vector<float> weights = without_stamps(chunk, width);
    std::vector<float> rows(chunk.keys.size() * layout.row_floats());
    for (std::size_t i = 0; i < chunk.keys.size(); ++i) {
      rows[i * layout.row_floats()] = RowTime().clock;
      std::copy_n(&weights[i * width], width, &rows[i * layout.row_floats() + 1]);
    }
    writer.append(chunk.keys, rows, weights);
  }
  writer.finish();
}

void merge_changes(const hdf5::Object& from, const hdf5::Object& to) {
  const TableLayout layout = read_rule(from).value().layout;
  const TableLayout weights_only{.model = layout.model};
  TableReader rows(layout);
  TableReader weights(weights_only);
  TableReader candidates(layout, {.candidates = true});
  TableChunk chunk = rows.next(from);
  TableChunk counts = candidates.next(from);
  TableWriter writer(to, layout, chunk.rows_in_all, chunk.clock, counts.rows_in_all);
  for (; !chunk.keys.empty(); chunk = rows.next(from))
    writer.append(chunk.keys, chunk.rows, without_stamps(weights.next(from), layout.model.width()));
  for (; !counts.keys.empty(); counts = candidates.next(from))
    writer.append_candidates(counts.keys, counts.rows);
}

}  // namespace drover
