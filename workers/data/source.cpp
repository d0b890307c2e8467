#include "drover/workers/data/source.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/idx.h"
#include "drover/workers/data/input_file.h"
#include "drover/workers/data/libsvm.h"
#include "drover/workers/data/synthetic.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::string without_gz(std::string name) {
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return name;
}

/// `path` or `path`.gz, whichever exists.
std::optional<std::string> plain_or_gz(const fs::path& path) {
  std::error_code ignored;
  for (const std::string& candidate : {path.string(), path.string() + ".gz"}) {
    if (fs::exists(candidate, ignored)) return candidate;
  }
  return std::nullopt;
}

std::optional<std::string> find_images(const std::string& folder, Split split) {
  std::error_code failure;
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    const std::string name = without_gz(entry.path().filename().string());
    const bool in_split = split == Split::train ? contains(name, "train")
                                                : contains(name, "t10k") || contains(name, "test");
    if (in_split && contains(name, "images") && !name.starts_with('.')) names.insert(name);
  }
  if (failure) throw InputError(folder, failure.message());
  if (names.size() > 1) {
    throw InputError(folder, fmt::format("both {} and {} could be meant; name the file itself",
                                         quote(*names.begin()), quote(*names.rbegin())));
  }
  return names.empty() ? std::nullopt : plain_or_gz(fs::path(folder) / *names.begin());
}

/// train-images-idx3-ubyte goes with train-labels-idx1-ubyte.
std::string find_labels(const std::string& images, Split split) {
  std::string name = without_gz(fs::path(images).filename().string());
  const std::string_view flag = split == Split::train ? "--labels" : "--test-labels";
  const std::size_t word = name.rfind("images");
  if (word == std::string::npos) {
    throw InputError(images, fmt::format("IDX samples need their labels; name them with {}", flag));
  }
  name.replace(word, 6, "labels");
  const std::size_t idx = name.rfind("idx");
  if (idx != std::string::npos && name.find_first_of("234", idx) == idx + 3) name[idx + 3] = '1';
  if (auto found = plain_or_gz(fs::path(images).parent_path() / name)) return *found;
  throw InputError(images, fmt::format("its labels, {}, are not beside it; name them with {}",
                                       quote(name), flag));
}

Dataset load_file(const std::string& path, const std::string& labels, Split split,
                  const Share& share, bool may_be_empty = false) {
  if (!is_synthetic(path) && is_idx_file(path)) {
    return read_idx(path, labels.empty() ? find_labels(path, split) : labels, share);
  }
  if (!labels.empty()) {
    throw InputError(path, "only IDX data takes a labels file; this data has its own labels");
  }
  return is_synthetic(path) ? make_synthetic(path, split, share)
                            : read_libsvm(path, share, may_be_empty);
}

bool is_empty(const std::string& path) {
  std::error_code ignored;
  return fs::file_size(path, ignored) == 0;
}

/// A file that has such a name is itself.
bool is_glob(const std::string& path) {
  std::error_code ignored;
  return path.find_first_of("*?[") != std::string::npos && !is_synthetic(path) &&
         !fs::exists(path, ignored);
}

/// In an order that does not depend on the locale.
std::vector<std::string> expand(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): no ~user.
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (paths.empty()) throw InputError(pattern, "no file matches; check the pattern, on every host");
  std::erase_if(paths, is_folder);
  if (std::ranges::all_of(paths, is_empty))
    throw InputError(pattern, "it matches only folders and empty files");
  std::ranges::sort(paths);
  return paths;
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
  if (paths.size() < (InputFile(paths[0]).plain_size() ? 4 : 1) * workers) return false;
  std::vector<double> bytes(workers);
  std::error_code ignored;
  for (std::size_t i = 0; i < paths.size(); ++i)
    bytes[i % workers] += static_cast<double>(fs::file_size(paths[i], ignored));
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

Dataset load_glob(const Source& source, Split split, const Share& share) {
  if (!source.labels.empty()) {
    throw InputError(source.path,
                     "one labels file cannot serve a glob; keep each beside its samples");
  }
  std::vector<std::string> paths = expand(source.path);
  require_file_each(source.path, paths.size(), share);
  const bool one_each =
      share.dealer != nullptr && share.dealer->partition().kind == Partition::Kind::files;

  if (!one_each) std::erase_if(paths, is_empty);
  const bool whole = deals_whole_files(paths, share.count);

  std::optional<Dataset> all;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    std::optional<Share> part = part_of_file(i, whole, share);
    // With one file each, a worker may have none, and reads another's for the shape of its rows.
    if (!part || (one_each &&
                  ((!share.owns(i) && (all || share.index < paths.size())) || is_empty(paths[i]))))
      continue;
    part->memory -= all ? all->memory() : 0;
    Dataset data = load_file(paths[i], "", split, *part, true);
    if (!all) {
      all = std::move(data);
    } else if (data.storage == all->storage &&
               (data.storage == Storage::sparse || data.shape == all->shape)) {
      all->append(data);
    } else {
      throw InputError(paths[i],
                       "its rows are not like those of the files before it; narrow the glob");
    }
    share.require_room(source.path, all->rows(), all->memory());
  }
  return std::move(all).value_or(Dataset{.storage = Storage::sparse, .starts = {0}});
}

Dataset load(const Source& source, Split split, const Share& share) {
  if (is_glob(source.path)) return load_glob(source, split, share);
  require_file_each(source.path, 1, share);
  std::string path = source.path;
  if (is_folder(path)) {
    const std::optional<std::string> images = find_images(path, split);
    if (!images) {
      throw InputError(path, fmt::format("the folder has no IDX file like {}-images-idx3-ubyte; "
                                         "name the data file itself",
                                         split == Split::train ? "train" : "t10k"));
    }
    path = *images;
  }
  return load_file(path, source.labels, split, share);
}

}  // namespace

Dataset load_split(const Source& source, Split split, Share share, const Partition& partition) {
  Dealer dealer(partition, share.count);
  if (!partition.plain()) share.dealer = &dealer;
  Dataset data = load(source, split, share);
  if (std::ranges::is_sorted(data.owners)) return data;
  std::vector<std::uint32_t> order(data.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t row) { return data.owners[row]; });
  return data.pick(order);
}

std::string absolute_pattern(const std::string& path) {
  if (!is_glob(path) || fs::path(path).is_absolute()) return fs::absolute(path).string();
  std::string pattern;
  for (const char c : fs::current_path().string()) {
    if (contains("*?[\\", {&c, 1})) pattern += '\\';
    pattern += c;
  }
  return pattern + '/' + path;
}

bool brings_test_split(const Source& source) {
  return is_synthetic(source.path) ||
         (is_folder(source.path) && find_images(source.path, Split::test));
}

Splits load_splits(const Source& train, const Source& test, Share share,
                   const Partition& partition) {
  Splits splits{load_split(train, Split::train, share, partition)};
  share.memory -= splits.train.memory();
  if (!test.path.empty()) {
    splits.test = load(test, Split::test, share);
  } else if (brings_test_split(train)) {
    splits.test = load({train.path, test.labels}, Split::test, share);
  }
  return splits;
}

}  // namespace drover
