// A file is TFRecords, each of which is an Event in protocol buffers' encoding. The few fields that
// are needed are written directly, which spares every build TensorFlow's schemas.
#include "drover/jobs/metrics/event_log.h"

#include <boost/crc.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <fstream>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".drover";

std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (; bytes > 0; --bytes, value >>= 8U) text += static_cast<char>(value);
  return text;
}

std::string varint(std::uint64_t value) {
  std::string text;
  for (; value >= 0x80; value >>= 7U) text += static_cast<char>(value | 0x80U);
  return text + static_cast<char>(value);
}

std::string field(unsigned number, std::uint64_t value) {
  return varint(number << 3U) + varint(value);
}
std::string field(unsigned number, double value) {
  return varint(number << 3U | 1U) + little_endian(std::bit_cast<std::uint64_t>(value), 8);
}
std::string field(unsigned number, const std::string& bytes) {
  return varint(number << 3U | 2U) + varint(bytes.size()) + bytes;
}
std::string field(unsigned number, float value) {
  return varint(number << 3U | 5U) + little_endian(std::bit_cast<std::uint32_t>(value), 4);
}

enum EventField : std::uint8_t {
  kWallTime = 1,
  kStep = 2,
  kFileVersion = 3,
  kSummary = 5,
  kSessionLog = 7
};

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> castagnoli;
  castagnoli.process_bytes(bytes.data(), bytes.size());
  return bytes +
         little_endian(
             std::rotr(static_cast<std::uint32_t>(castagnoli.checksum()), 15) + 0xa282ead8U, 4);
}

std::string record(double wall_time, double step, const std::string& what) {
  const std::string event =
      field(kWallTime, wall_time) + field(kStep, static_cast<std::uint64_t>(step)) + what;
  return with_checksum(little_endian(event.size(), 8)) + with_checksum(event);
}

std::string scalars_of(const MetricsTable& table, std::size_t row) {
  std::string values;
  for (const Column& column : table.columns()) {
    const double value = table.at(row, column.name);
    if (column.name == "step" || column.name == "merged" || !std::isfinite(value)) continue;
    values +=
        field(1, field(1, table.name() + '/' + column.name) + field(2, static_cast<float>(value)));
  }
  return field(kSummary, values);
}

double wall_clock() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

std::vector<fs::path> EventLog::files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) files.push_back(entry.path());
  }
  return files;
}

EventLog::EventLog(const fs::path& folder, std::int64_t step, std::string axis)
    : path_(folder / fmt::format("{}{:.6f}{}", kPrefix, wall_clock(), kSuffix)),
      axis_(std::move(axis)),
      start_(files_in(folder).empty() ? -1 : static_cast<double>(step)) {
  constexpr std::uint64_t kStarted = 1;
  unwritten_ = record(wall_clock(), 0, field(kFileVersion, std::string("brain.Event:2"))) +
               record(wall_clock(), start_ + 1, field(kSessionLog, field(1, kStarted)));
}

void EventLog::append(const std::vector<MetricsTable>& tables) {
  std::multimap<double, std::string>
      events;  // By step, for one that goes back looks like a restart.
  for (const MetricsTable& table : tables) {
    if (table.size() == 0 ||
        std::ranges::count(table.columns(), Column::Merge::key, &Column::merge) > 0)
      continue;
    double& logged = logged_.try_emplace(table.name(), start_).first->second;
    const double origin = wall_clock() - table.at(table.size() - 1, "seconds");
    for (std::size_t row = 0; row < table.size(); ++row) {
      if (table.at(row, axis_) <= logged) continue;
      logged = table.at(row, axis_);
      events.emplace(logged,
                     record(origin + table.at(row, "seconds"), logged, scalars_of(table, row)));
    }
  }

  std::error_code ignored;
  fs::create_directory(path_.parent_path(), ignored);
  std::ofstream file(path_, std::ios::binary | std::ios::app);
  file << std::exchange(unwritten_, {});
  for (const auto& [step, event] : events) file << event;
  file.close();
  if (!file)
    throw Error(
        fmt::format("cannot write {}: {}", printable(path_.string()), system_message(errno)));
}

}  // namespace drover
