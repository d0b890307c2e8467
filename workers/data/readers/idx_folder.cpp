#include "drover/workers/data/readers/idx_folder.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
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

}  // namespace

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

}  // namespace drover
