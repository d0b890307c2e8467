#include "drover/workers/data/readers/globs.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/readers/idx_folder.h"
#include "drover/workers/data/readers/image_folder.h"
#include "drover/workers/data/readers/synthetic.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> matches_of(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): no ~user.
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::vector<std::string> names_matching(const std::string& pattern) {
  std::vector<std::string> paths = matches_of(pattern);
  for (std::size_t colon = 0;
       paths.empty() && (colon = pattern.find(':', colon + 1)) != std::string::npos;) {
    paths = matches_of(pattern.substr(0, colon));
    std::erase_if(paths, is_folder);
    for (std::string& path : paths) path += pattern.substr(colon);
  }
  if (paths.empty()) throw InputError(pattern, "no file matches; check the pattern, on every host");
  return paths;
}

/// What is left of a part's name without its number. Hadoop and Spark add an id of the job.
std::string series_of(const std::string& path) {
  std::string name = fs::path(path).filename().string();
  if (name.starts_with("part-")) return "part-";
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

/// Files such as _SUCCESS and .part-0.crc are not data. Any other must be one of a series, lest
/// test rows or a README be trained on.
std::vector<std::string> parts_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && !name.starts_with('_')) paths.push_back(entry.path().string());
  }
  if (failure) throw InputError(folder, failure.message());
  std::ranges::sort(paths);
  const auto refuse = [&](const std::string& problem) {
    throw InputError(folder, problem + "; name the data file itself, or give a quoted glob");
  };
  const auto name = [](const std::string& path) {
    return quote(fs::path(path).filename().string());
  };
  if (paths.empty())
    refuse("the folder has no IDX file like train-images-idx3-ubyte, nor any other");
  for (const std::string& path : paths) {
    if (is_folder(path)) refuse(fmt::format("it holds folders, such as {}", name(path)));
    if (series_of(path) != series_of(paths[0]))
      refuse(
          fmt::format("{} and {} are not numbered parts of one file", name(paths[0]), name(path)));
  }
  return paths;
}

/// The text before, between and after a pattern's runs of wildcards.
std::vector<std::string> literals_of(std::string_view pattern) {
  std::vector<std::string> literals(1);
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    const std::size_t close = c == '[' ? pattern.find(']', at + 2) : std::string_view::npos;
    if (c != '*' && c != '?' && close == std::string_view::npos) {
      literals.back() += c == '\\' && at + 1 < pattern.size() ? pattern[++at] : c;
      continue;
    }
    if (c == '[') at = close;
    if (literals.size() == 1 || !literals.back().empty()) literals.emplace_back();
  }
  return literals;
}

}  // namespace

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

double size_of_file(const std::string& name) {
  std::error_code ignored;
  return static_cast<double>(fs::file_size(file_of(name), ignored));
}

bool is_glob(const std::string& path) {
  if (is_folder(path))
    return !find_images(path, Split::train) && !find_images(path, Split::test) &&
           !is_image_folder(path);
  std::error_code ignored;
  return path.find_first_of("*?[") != std::string::npos && !is_synthetic(path) &&
         !fs::exists(file_of(path), ignored);
}

std::vector<std::string> expand(const std::string& pattern) {
  std::vector<std::string> paths = is_folder(pattern) ? parts_in(pattern) : names_matching(pattern);
  std::erase_if(paths, is_folder);
  if (std::ranges::all_of(paths, [](const std::string& path) { return size_of_file(path) == 0; }))
    throw InputError(pattern, "it matches only folders and empty files");
  std::ranges::sort(paths);
  return paths;
}

std::string counterpart(const std::string& path, const std::string& pattern,
                        const std::string& other) {
  if (is_folder(pattern) && is_folder(other)) return fs::path(other) / fs::path(path).filename();
  const std::vector<std::string> from = literals_of(pattern);
  const std::vector<std::string> to = literals_of(other);
  if (from.size() != to.size() || from.size() == 1) {
    throw InputError(pattern,
                     "the labels of a glob must be a glob with the same wildcards, as 'y_*.npy' "
                     "is for 'x_*.npy'");
  }
  std::string name = to[0];
  std::size_t at = std::min(path.size(), from[0].size());
  for (std::size_t i = 1; i < from.size(); ++i) {
    const std::size_t end = i + 1 < from.size() ? path.find(from[i], at) : path.rfind(from[i]);
    name += path.substr(at, end - at) + to[i];
    at = end == std::string::npos ? path.size() : end + from[i].size();
  }
  return name;
}

}  // namespace drover
