#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/hdf5.h"
#include "drover/core/text.h"
#include "drover/workers/data/arrays/array_file.h"

namespace drover {
namespace {

class Hdf5Array final : public ArrayFile {
 public:
  Hdf5Array(const std::string& name, hdf5::Object dataset)
      : ArrayFile(name), dataset_(std::move(dataset)) {
    describe(dataset_.dimensions(), dataset_.holds_bytes());
  }

  /// Large reads, so that a compressed chunk is seldom unpacked twice.
  std::span<const double> next_row() override {
    constexpr std::size_t kValuesAtOnce = 1 << 22;
    if (used_ == block_.size()) {
      const std::size_t count =
          std::min(rows() - read_, std::max<std::size_t>(1, kValuesAtOnce / row_size()));
      block_.resize(count * row_size());
      try {
        dataset_.read_rows(std::exchange(read_, read_ + count), std::span(block_));
      } catch (const Error& error) {
        throw InputError(
            name(), fmt::format("it cannot be read ({}); save it as numbers, plain or with gzip",
                                error.what()));
      }
      used_ = 0;
    }
    return std::span(block_).subspan(std::exchange(used_, used_ + row_size()), row_size());
  }

 private:
  hdf5::Object dataset_;
  std::vector<double> block_;
  std::size_t read_ = 0;
  std::size_t used_ = 0;
};

}  // namespace

std::unique_ptr<ArrayFile> open_hdf5_array(const std::string& name) {
  const std::string path = file_of(name);
  std::vector<std::string> members;
  try {
    const hdf5::Object file = hdf5::open_file(path);
    members = file.members();
    return std::make_unique<Hdf5Array>(
        name, file.open(name.substr(std::min(name.size(), path.size() + 1))));
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    if (members.empty())
      throw InputError(path,
                       fmt::format("it cannot be read as HDF5 ({}), or is empty", error.what()));
    members.resize(std::min<std::size_t>(members.size(), 20));
    std::ranges::transform(members, members.begin(), quote);
    throw InputError(name, fmt::format("that names no dataset; write FILE:/DATASET, with {}",
                                       format_list(members)));
  }
}

}  // namespace drover
