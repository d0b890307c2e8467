#include "drover/workers/data/readers/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/random.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/collector.h"
#include "drover/workers/data/input_file.h"
#include "drover/workers/data/peers.h"
#include "drover/workers/data/readers/data_file.h"
#include "drover/workers/data/readers/globs.h"
#include "drover/workers/data/readers/idx_folder.h"
#include "drover/workers/data/readers/image_folder.h"
#include "drover/workers/data/readers/sort_by_owner.h"
#include "drover/workers/data/readers/synthetic.h"
#include "drover/workers/data/tabular/reuse.h"
#include "drover/workers/data/tabular/schema_inference.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

Dataset load_file(const Source& source, const std::string& path, Split split, const Share& share,
                  const Schema& schema, bool may_be_empty = false) {
  if (!is_synthetic(path)) return DataFile(source, path, split).read(schema, share, may_be_empty);
  if (!source.labels.empty())
    throw InputError(path,
                     "only IDX data or an array takes a labels file; this data has its own labels");
  if (!source.weights.empty())
    throw InputError(path, "synthetic data takes no weights; leave --weights-from out");
  return make_synthetic(path, split, share);
}

bool is_empty(const std::string& path) {
  return size_of_file(path) == 0;
}

void require_file_each(const std::string& name, std::size_t files, const Share& share) {
  if (share.dealer == nullptr || share.dealer->partition().kind != Partition::Kind::files ||
      files == share.dealer->owners())
    return;
  const bool clients = share.dealer->partition().clients > 0;
  throw InputError(name, fmt::format("--partition files needs a file for each of {}, and this "
                                     "names {}; give a quoted glob of as many, or --clients {}",
                                     counted(static_cast<std::int64_t>(share.dealer->owners()),
                                             clients ? "client" : "worker"),
                                     files, files));
}

/// If there are many for each worker, or none could be read in part anyway. But the shares must be
/// alike, for an asynchronous worker goes round its rows however few they are.
bool deals_whole_files(const std::vector<std::string>& paths, std::size_t workers) {
  if (paths.size() < (InputFile(file_of(paths[0])).plain_size() ? 4 : 1) * workers) return false;
  std::vector<double> bytes(workers);
  for (std::size_t i = 0; i < paths.size(); ++i) bytes[i % workers] += size_of_file(paths[i]);
  return std::ranges::max(bytes) <= 1.25 * std::ranges::min(bytes);
}

/// What of file `number` a worker reads, if anything.
std::optional<Share> part_of_file(std::size_t number, bool whole_files, Share share) {
  if (share.dealer != nullptr) {
    share.dealer->open_file(number);
  } else if (whole_files) {
    if (!share.owns(number)) return std::nullopt;
    share.index = 0, share.count = 1;
  } else {
    share.index = (share.index + number) % share.count;
  }
  return share;
}

void collect_glob(const Source& source, Split split, const Share& share, const Schema& schema) {
  std::vector<std::string> paths = expand(source.path);
  require_file_each(source.path, paths.size(), share);
  const bool one_each =
      share.dealer != nullptr && share.dealer->partition().kind == Partition::Kind::files;

  if (!one_each) std::erase_if(paths, is_empty);
  const bool whole = deals_whole_files(paths, share.count);

  bool read_any = false;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    std::optional<Share> part = part_of_file(i, whole, share);
    // With one file each, a worker may have none, and reads another's for the shape of its rows.
    if (!part || (one_each && ((!share.owns(i) && (read_any || share.index < paths.size())) ||
                               is_empty(paths[i]))))
      continue;
    part->holdout = share.holdout.in_file(paths[i]);
    Dataset data = load_file(source, paths[i], split, *part, schema, true);
    if (!share.collector->matches(data)) {
      throw InputError(paths[i],
                       "its rows are not like those of the files before it; narrow the glob");
    }
    share.collector->add(std::move(data));
    read_any = true;
  }
}

Dataset load_one(const Source& source, Split split, const Share& share, const Schema& schema) {
  require_file_each(source.path, 1, share);
  std::string path = source.path;
  if (is_image_folder(path)) return read_image_folder(source, split, schema, share);
  if (is_folder(path)) {
    const std::optional<std::string> images = find_images(path, split);
    if (!images) {
      throw InputError(path, fmt::format("the folder has no IDX file like {}-images-idx3-ubyte; "
                                         "name the data file itself",
                                         split == Split::train ? "train" : "t10k"));
    }
    path = *images;
  }
  return load_file(source, path, split, share, schema);
}

Dataset load(const Source& source, Split split, Share share, const Schema& schema) {
  Collector collector(source.path, share);
  share.collector = &collector;
  if (is_glob(source.path)) {
    collect_glob(source, split, share, schema);
  } else {
    collector.add(load_one(source, split, share, schema));
  }
  return std::move(collector).finish();
}

InferredSchema infer_schema(const Source& source, const Share& share) {
  const std::vector<std::string> paths = files_of(source.path);
  const bool has_columns = source.known
                               ? source.known->schema.is_table()
                               : !is_synthetic(source.path) && !is_folder(paths.front()) &&
                                     DataFile(source, paths.front(), Split::train).is_table(share);
  if (!has_columns) {
    const TableOptions& table = source.table;
    if (!(table.label_column.empty() && table.weight_column.empty() && table.ignored.empty() &&
          table.text_columns.empty() && table.id_columns.empty())) {
      throw InputError(source.path,
                       "it is not a table, so it has no columns to name; leave those flags out, or "
                       "add --format csv");
    }
    if (source.known && !source.new_labels) return {source.known->schema};
    return {is_image_folder(source.path) ? schema_of_image_folder(source) : Schema()};
  }
  const auto open = [&](const std::string& path) {
    return DataFile(source, path, Split::train).rows(share);
  };
  const auto inference = [&](const TableOptions& options) {
    const std::optional<std::size_t> rows =
        paths.size() == 1 ? DataFile(source, paths[0], Split::train).known_rows() : std::nullopt;
    InferredSchema found = scan_table(paths, open, options, source.goal, share, rows);
    if (source.standardise) return found;
    found.schema.drop_scaling();
    return InferredSchema{std::move(found.schema)};
  };
  if (!source.known) return inference(source.table);

  const Schema& schema = source.known->schema;
  if (is_synthetic(source.path) || is_folder(paths.front())) return {schema};
  const std::string& path = paths.front();
  const std::unique_ptr<TableRows> rows = open(path);
  require_same_roles(schema, *rows, path, source.table, source.new_labels);
  if (!source.new_labels) return {schema};
  const TableOptions options = options_for_new_label(schema, *rows, path, source.table);
  return {with_label_of(schema, inference(options).schema)};
}

/// Masks and small counts are saved as bytes too, and would vanish if they were divided by 255.
void warn_of_dark_pixels(const Dataset& rows, const Share& share) {
  constexpr std::uint8_t kDark = 32;
  const auto is_dark = [](std::uint8_t pixel) { return pixel < kDark; };
  bool dark = rows.storage == Storage::bytes;
  if (dark) {
    dark = rows.on_disk() ? std::ranges::all_of(rows.block(0).bytes, is_dark)
                          : std::ranges::all_of(rows.bytes, is_dark);
  }
  double all_dark = dark || rows.rows() == 0 ? 1 : 0;
  if (share.peers != nullptr) all_dark = share.peers->least(all_dark);
  if (!dark || all_dark == 0) return;
  share.warn(
      fmt::format("the bytes were taken for pixels and divided by 255, but none reaches {}; "
                  "if they are masks or counts, add --bytes numbers",
                  kDark));
}

/// The rows of one side.
Dataset set_apart(const Dataset& rows, Side side, const Source& source, const Share& share) {
  const Holdout& holdout = source.holdout;
  Collector collector(source.path, share);
  rows.for_each_block([&](const Dataset& block) {
    throw_if_stopped(share.stop);
    std::vector<std::uint32_t> chosen;
    for (std::uint32_t row = 0; row < block.rows(); ++row) {
      if (side == (holdout.by_contents ? holdout.side_at(unit_float(block.fingerprint_of(row)))
                                       : block.sides.at(row)))
        chosen.push_back(row);
    }
    Dataset part = block.pick(chosen);
    part.sides = {};
    part.fit_width();  // A feature that only held-out rows have must not widen the model.
    collector.add(std::move(part));
  });
  return std::move(collector).finish();
}

std::shared_ptr<const Dataset> shared(std::optional<Dataset> rows) {
  return rows ? std::make_shared<Dataset>(std::move(*rows)) : nullptr;
}

}  // namespace

SharedSplits::SharedSplits(Splits splits)
    : train(shared(std::move(splits.train))),
      test(shared(std::move(splits.test))),
      validation(shared(std::move(splits.validation))) {}

double memory_budget(const Source& source, double memory) {
  return source.max_memory.value_or(0.45 * memory);  // An array that grows is there twice.
}

Dataset load_split(const Source& source, Split split, Share share, const Schema& schema,
                   const Partition& partition) {
  Dealer dealer(partition, share.count);
  if (!partition.plain()) share.dealer = &dealer;
  share.budget = memory_budget(source, share.memory);
  Dataset data = load(source, split, share, schema);
  return partition.clients > 0 ? sort_by_owner(std::move(data), source.path, share)
                               : std::move(data);
}

std::vector<std::string> files_of(const std::string& path) {
  if (!is_glob(path)) return {path};
  std::vector<std::string> paths = expand(path);
  std::erase_if(paths, is_empty);
  return paths;
}

std::string absolute_pattern(const std::string& path) {
  if (is_folder(path) || !is_glob(path) || fs::path(path).is_absolute())
    return fs::absolute(path).string();
  std::string pattern;
  for (const char c : fs::current_path().string()) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern + '/' + path;
}

bool brings_test_split(const Source& source) {
  if (is_image_folder(source.path)) return has_test_images(source.path);
  return is_synthetic(source.path) ||
         (is_folder(source.path) && find_images(source.path, Split::test));
}

Splits load_splits(const Source& train, const Source& test, Share share, const Partition& partition,
                   const Source& validation) {
  share.budget = memory_budget(train, share.memory);
  share.holdout = train.holdout;
  if (is_glob(train.path))
    share.holdout.glob = is_folder(train.path) ? (fs::path(train.path) / "*").string() : train.path;
  InferredSchema found = infer_schema(train, share);
  if (!partition.plain() || !train.weights.empty()) found.rows.reset();
  Splits splits{found.rows ? std::move(*found.rows)
                           : load_split(train, Split::train, share, found.schema, partition),
                std::nullopt, found.schema};

  if (train.table.bytes == TableOptions::Bytes::automatic && !train.known &&
      !is_image_folder(train.path))
    warn_of_dark_pixels(splits.train, share);

  share.holdout = {};
  // The other rows get what the training rows leave of the budget.
  const auto deduct = [&, least = share.budget / 8](const Dataset& rows) {
    share.memory -= rows.memory();
    share.budget = std::max(share.budget - rows.memory(), least);
  };
  std::optional<Dataset> all;
  if (train.holdout.any())
    all = std::exchange(splits.train, set_apart(splits.train, Side::train, train, share));
  deduct(splits.train);
  if (all) {
    const auto hold_out = [&](Side side) { return set_apart(*all, side, train, share); };
    if (train.holdout.validation > 0) deduct(splits.validation.emplace(hold_out(Side::validation)));
    if (train.holdout.test > 0) deduct(splits.test.emplace(hold_out(Side::test)));
    all.reset();
  }

  const auto load_named = [&](const Source& named) {
    return load({.path = named.path,
                 .labels = named.labels,
                 .format = train.format,
                 .table = train.table,
                 .labelled = train.labelled,
                 .image_shape = splits.train.shape},
                Split::test, share, splits.schema);
  };
  if (!validation.path.empty()) deduct(splits.validation.emplace(load_named(validation)));
  if (!test.path.empty()) {
    splits.test = load_named(test);
  } else if (!train.holdout.any() && brings_test_split(train)) {
    splits.test = load_named({train.path, test.labels});
  }
  if (!splits.test) std::swap(splits.test, splits.validation);
  return splits;
}

}  // namespace drover
