#include "drover/workers/data/source.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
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

/// A file that has such a name is itself.
bool is_glob(const std::string& path) {
  std::error_code ignored;
  return path.find_first_of("*?[") != std::string::npos && !is_synthetic(path) &&
         !fs::exists(path, ignored);
}

/// The files with anything in them, in an order that does not depend on the locale.
std::vector<std::string> expand(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): no ~user.
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (paths.empty()) throw InputError(pattern, "no file matches; check the pattern, on every host");
  std::error_code ignored;
  std::erase_if(paths, [&](const std::string& path) {
    return is_folder(path) || fs::file_size(path, ignored) == 0;
  });
  if (paths.empty()) throw InputError(pattern, "it matches only folders and empty files");
  std::ranges::sort(paths);
  return paths;
}

Dataset load_glob(const Source& source, Split split, const Share& share) {
  if (!source.labels.empty()) {
    throw InputError(source.path,
                     "one labels file cannot serve a glob; keep each beside its samples");
  }
  const std::vector<std::string> paths = expand(source.path);
  // Whole files are dealt if that shares them out evenly, or if none could be read in part anyway.
  const bool whole = paths.size() >= (InputFile(paths[0]).plain_size() ? 4 : 1) * share.count;
  std::optional<Dataset> all;
  for (std::size_t i = whole ? share.index : 0; i < paths.size(); i += whole ? share.count : 1) {
    const Share part{whole ? 0 : (share.index + i) % share.count, whole ? 1 : share.count,
                     share.memory - (all ? all->memory() : 0), share.stop};
    Dataset data = load_file(paths[i], "", split, part, true);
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
  return std::move(all).value();
}

Dataset load(const Source& source, Split split, const Share& share) {
  if (is_glob(source.path)) return load_glob(source, split, share);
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

Splits load_splits(const Source& train, const Source& test, Share share) {
  Splits splits{load(train, Split::train, share)};
  share.memory -= splits.train.memory();
  if (!test.path.empty()) {
    splits.test = load(test, Split::test, share);
  } else if (is_synthetic(train.path) ||
             (is_folder(train.path) && find_images(train.path, Split::test))) {
    splits.test = load({train.path, test.labels}, Split::test, share);
  }
  return splits;
}

}  // namespace drover
