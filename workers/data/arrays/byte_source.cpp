#include "drover/workers/data/arrays/byte_source.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "drover/core/descriptor.h"
#include "drover/core/error.h"
#include "drover/workers/data/input_file.h"

namespace drover {
namespace {

class PlainBytes final : public ByteSource {
 public:
  PlainBytes(const std::string& path, std::uint64_t size) : path_(path), size_(size) {
    const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (number < 0) throw InputError(path, system_message(errno));
    file_ = Descriptor(number);
  }

  bool compressed() const override { return false; }
  std::uint64_t size() const override { return size_; }

  std::size_t read(std::uint64_t offset, std::span<std::byte> into) override {
    std::size_t done = 0;
    while (done < into.size() && offset < size_) {
      const ssize_t more =
          pread(file_.number(), &into[done], into.size() - done, static_cast<off_t>(offset + done));
      if (more == 0) break;
      if (more < 0 && errno != EINTR) throw InputError(path_, system_message(errno));
      done += std::max<ssize_t>(more, 0);
    }
    return done;
  }

 private:
  std::string path_;
  std::uint64_t size_;
  Descriptor file_;
};

class GzipBytes final : public ByteSource {
 public:
  explicit GzipBytes(InputFile file) : file_(std::move(file)) {}

  bool compressed() const override { return true; }
  std::uint64_t size() const override {
    std::error_code ignored;
    return kMostGrowth * std::filesystem::file_size(file_.path(), ignored);
  }

  std::size_t read(std::uint64_t offset, std::span<std::byte> into) override {
    file_.seek(offset);
    return file_.read(into);
  }

 private:
  InputFile file_;
};

}  // namespace

std::unique_ptr<ByteSource> open_bytes(const std::string& path) {
  InputFile file(path);
  if (const auto size = file.plain_size()) return std::make_unique<PlainBytes>(path, *size);
  return std::make_unique<GzipBytes>(std::move(file));
}

}  // namespace drover
