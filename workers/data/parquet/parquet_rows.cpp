#include "drover/workers/data/parquet/parquet_rows.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "drover/core/error.h"
#include "drover/core/modules.h"
#include "drover/core/text.h"
#include "drover/workers/data/parquet/parquet_file.h"

namespace drover {
namespace {

std::unique_ptr<ParquetFile> open_with_arrow(const std::string& path) {
  const std::optional<std::string> module = find_module("libdrover_parquet.so");
  if (!module) {
    throw InputError(
        path,
        "this is a Parquet file, and this Drover was built without Arrow; run `pip install "
        "pyarrow` or "
        "`conda install -c conda-forge libparquet`, and build it again, or export the file as CSV");
  }
  void* library = dlopen(module->c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw InputError(path, fmt::format("the Parquet module does not load ({}); build Drover again "
                                       "with the Arrow that is installed",
                                       loader_error()));
  const auto open =
      reinterpret_cast<decltype(&drover_open_parquet)>(dlsym(library, "drover_open_parquet"));
  std::unique_ptr<ParquetFile> file(open == nullptr ? nullptr : open(DROVER_VERSION, path.c_str()));
  if (!file)
    throw InputError(*module, "it belongs to another version of Drover; build both together");
  return file;
}

class ParquetRows final : public TableRows {
 public:
  explicit ParquetRows(std::string path) : path_(std::move(path)) {
    guard([&] {
      file_ = open_with_arrow(path_);
      names_ = file_->names();
      groups_ = file_->row_groups();
    });
    if (names_.empty() || std::set(names_.begin(), names_.end()).size() < names_.size())
      throw InputError(path_, "it has no columns, or two of one name; save it again");
    uses_.resize(width());
    cells_.resize(width());
  }

  std::size_t width() const override { return names_.size(); }
  const std::vector<std::string>& names() const override { return names_; }
  std::string where() const override { return fmt::format("{}, row {}", path_, row_); }
  void use(std::size_t column, Use use) override { uses_[column] = use; }

  bool belongs_to(const Share& share, std::size_t row) const override {
    if (!by_groups_) by_groups_ = deals_groups(share);
    return share.owns(*by_groups_ ? group_ : row);
  }

  bool next() override {
    while (group_ < groups_.size() && in_group_ == groups_[group_]) ++group_, in_group_ = read_ = 0;
    ++row_, ++in_group_;
    return group_ < groups_.size();
  }

  // A group is first read here, so one that nobody asks for never is.
  std::span<const Cell> cells() override {
    if (read_ == 0) open_group();
    while (read_ < in_group_) {
      guard([&] { batch_ = file_->next_rows(); });
      read_ += batch_.size() / wanted_.size();
    }
    const Cell* stored = batch_.last((read_ - in_group_ + 1) * wanted_.size()).data();
    for (const ParquetFile::Wanted& each : wanted_) {
      Cell& cell = cells_[each.column] = *stored++;
      cell.text = trim(cell.text);
      if (cell.is == Cell::Is::text ? means_missing(cell.text) : !std::isfinite(cell.number))
        cell.is = Cell::Is::missing;
    }
    return cells_;
  }

 private:
  /// If that makes the shares alike.
  bool deals_groups(const Share& share) const {
    std::vector<std::size_t> rows(share.count);
    for (std::size_t i = 0; i < groups_.size(); ++i) rows[i % share.count] += groups_[i];
    return !share.by_rows && 4 * std::ranges::max(rows) <= 5 * std::ranges::min(rows);
  }

  void open_group() {
    wanted_.clear();
    for (std::size_t column = 0; column < width(); ++column) {
      if (uses_[column] != Use::none) wanted_.push_back({column, uses_[column] != Use::any});
    }
    guard([&] { file_->open_group(group_, wanted_); });
  }

  template <class Call>
  void guard(const Call& call) const {
    try {
      call();
    } catch (const InputError&) {
      throw;
    } catch (const std::invalid_argument& error) {
      throw InputError(path_, printable(error.what()));
    } catch (const std::exception& error) {
      throw InputError(path_,
                       fmt::format("it is not a whole Parquet file ({}); copy or save it again",
                                   printable(error.what())));
    }
  }

  std::string path_;
  std::unique_ptr<ParquetFile> file_;
  std::vector<std::string> names_;
  std::vector<std::size_t> groups_;
  std::vector<Use> uses_;
  std::vector<ParquetFile::Wanted> wanted_;
  mutable std::optional<bool> by_groups_;

  std::size_t row_ = 0;  // These three count from 1.
  std::size_t in_group_ = 0;
  std::size_t read_ = 0;  // The last of the batch, in its group.
  std::size_t group_ = 0;
  std::span<const Cell> batch_;
  std::vector<Cell> cells_;
};

}  // namespace

std::unique_ptr<TableRows> open_parquet_rows(const std::string& path) {
  return std::make_unique<ParquetRows>(path);
}

}  // namespace drover
