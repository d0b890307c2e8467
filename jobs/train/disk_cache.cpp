#include "drover/jobs/train/disk_cache.h"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <fstream>

#include "drover/core/checksum.h"
#include "drover/core/files.h"
#include "drover/jobs/runtime/launch_id.h"
#include "drover/workers/data/peers.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

/// A line for each file that a path stands for, which changes if the file does.
std::string describe_files(const std::string& pattern) {
  std::string lines;
  const auto describe = [&](const fs::path& file) {
    struct stat about {};
    stat(file.c_str(), &about);
    lines += fmt::format("{} {} {}.{}\n", file.string(), about.st_size, about.st_ctim.tv_sec,
                         about.st_ctim.tv_nsec);
  };
  for (std::string name : files_of(pattern)) {
    while (!is_there(name) && name.find(':') != std::string::npos) name.erase(name.rfind(':'));
    describe(name);
    std::error_code failure;
    for (fs::recursive_directory_iterator entry(name, fs::directory_options::skip_permission_denied,
                                                failure);
         entry != end(entry); entry.increment(failure))
      describe(entry->path());
  }
  return lines;
}

/// Within a launch a run's flags are always the same, so only the files and the worker's share can
/// differ.
std::uint64_t key_of(const TrainConfig& config, const Share& share) {
  std::string text = fmt::format("{} {} {}\n", DROVER_VERSION, config.out.string(), share.count);
  for (const Source* source : {&config.data, &config.test, &config.validation}) {
    for (const std::string& path : {source->path, source->labels, source->weights}) {
      if (!path.empty()) text += describe_files(path);
    }
  }
  if (config.chose("config")) text += describe_files(setting(config.settings, "config"));
  return std::hash<std::string>()(text);
}

/// Calls move(address, bytes) for each part of the rows, to write them or to read them.
template <class Move>
void transfer(Splits& splits, const Move& move) {
  const auto value = [&](auto& x) { move(&x, sizeof x); };
  const auto array = [&](auto& values) {
    std::size_t size = values.size();
    value(size);
    values.resize(size);
    move(values.data(), size * sizeof values[0]);
  };
  const auto rows = [&](Dataset& data) {
    value(data.storage);
    value(data.shape);
    array(data.label_shape.extents);
    Dataset::for_each_array(data, array);
  };
  rows(splits.train);
  for (std::optional<Dataset>* split : {&splits.test, &splits.validation}) {
    bool present = split->has_value();
    value(present);
    if (present) rows(*split ? **split : split->emplace());
  }
}

std::optional<Splits> read_cache(const fs::path& path, std::uint64_t key) {
  std::ifstream file(path, std::ios::binary);
  std::uint64_t stored = 0;
  std::string schema;
  if (!std::getline(file >> stored, schema, '\0') || stored != key ||
      verify_checksum(path) != Checksum::whole)
    return std::nullopt;

  Splits splits{.schema = Schema::from_json(schema)};
  transfer(splits, [&](void* to, std::size_t bytes) {
    file.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes));
  });
  if (!file) return std::nullopt;
  return splits;
}

/// Some nodes keep their /tmp in memory, which the job has not asked for.
bool is_on_disk(const fs::path& folder) {
  struct statfs about {};
  return statfs(folder.c_str(), &about) == 0 && about.f_type != TMPFS_MAGIC;
}

void write_cache(const fs::path& path, std::uint64_t key, Splits& splits) {
  mkdir(path.parent_path().c_str(), S_IRWXU);
  if (!is_on_disk(path.parent_path())) return;
  std::ofstream file(path, std::ios::binary);
  file << key << ' ' << splits.schema.json() << '\0';
  transfer(splits, [&](const void* from, std::size_t bytes) {
    file.write(static_cast<const char*>(from), static_cast<std::streamsize>(bytes));
  });
  file.close();
  try {
    if (!file) throw Error(system_message(errno));
    append_checksum(path);
    std::error_code ignored;
    const fs::space_info disk = fs::space(path, ignored);
    if (disk.available < file_size(path, ignored)) throw Error("others need the room");
  } catch (const Error&) {  // A disk that is full only makes the next start slower.
    unlink(path.c_str());
  }
}

}  // namespace

DiskCache::DiskCache(int worker) {
  if (const std::optional<std::string> id = launch_id())
    path_ = launch_cache(*id) / fmt::format("{}.rows", worker);
}

Splits DiskCache::load(const TrainConfig& config, const Share& share) const {
  const auto parse = [&] {
    return load_splits(config.data, config.test, share, config.selection.partition,
                       config.validation);
  };
  if (path_.empty() || share.peers == nullptr) return parse();

  const std::uint64_t key = key_of(config, share);
  std::optional<Splits> cached = read_cache(path_, key);
  if (share.peers->least(cached ? 1 : 0) == 1) {
    share.warn("the rows were read from the cache of an earlier start");
    return std::move(cached).value();
  }
  cached.reset();

  Splits splits = parse();
  const auto streams = [](const std::optional<Dataset>& rows) { return rows && rows->on_disk(); };
  if (!splits.train.on_disk() && !streams(splits.test) && !streams(splits.validation))
    write_cache(path_, key, splits);
  return splits;
}

void DiskCache::discard() const {
  if (path_.empty()) return;
  unlink(path_.c_str());
  rmdir(path_.parent_path().c_str());  // The last worker of the host succeeds.
}

}  // namespace drover
