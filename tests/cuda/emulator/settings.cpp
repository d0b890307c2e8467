#include "cuda/emulator/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <sstream>

#include "drover/core/random.h"

namespace drover::emulator {
namespace {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it then.
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

/// A misspelt setting must not let a test pass.
[[noreturn]] void reject(const char* name) {
  std::fprintf(stderr, "CUDA emulator: %s is not valid\n", name);
  std::abort();
}

std::optional<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t value = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc() || result.ptr != text.data() + text.size()) return std::nullopt;
  return value;
}

std::uint64_t number_in(const char* name, const char* otherwise) {
  const std::optional<std::uint64_t> value = parse_number(variable(name).value_or(otherwise));
  if (!value) reject(name);
  return *value;
}

/// Like the driver, it takes the start of a UUID for the whole, and stops at a bad entry.
std::vector<int> visible_gpus(int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  const std::optional<std::string> list = variable("CUDA_VISIBLE_DEVICES");
  if (!list) return all;
  std::vector<int> visible;
  std::istringstream entries(*list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const auto named = [&](int gpu) {
      return entry == std::to_string(gpu) ||
             (entry.starts_with("GPU-") && uuid_text(gpu).starts_with(entry));
    };
    if (std::ranges::count_if(all, named) != 1 || std::ranges::any_of(visible, named)) break;
    visible.push_back(*std::ranges::find_if(all, named));
  }
  return visible;
}

Settings read_settings() {
  constexpr std::array<std::string_view, 11> kPlain{
      "",          "no_driver",  "stub_driver", "old_driver",     "no_device", "wrong_gemm",
      "nccl_init", "no_capture", "no_epilogue", "no_convolution", "no_bf16"};
  constexpr std::array<std::string_view, 3> kCounted{"illegal_address", "nccl_error", "nccl_stall"};
  Settings read{.visible = visible_gpus(static_cast<int>(number_in("EMULATED_GPUS", "4"))),
                .instances = static_cast<int>(number_in("EMULATED_MIG", "1")),
                .memory = number_in("EMULATED_GPU_MEMORY", "1073741824"),
                .fault = variable("EMULATED_FAULT").value_or(""),
                .stats_folder = variable("EMULATED_STATS").value_or("")};
  if (const std::size_t colon = read.fault.find(':'); colon != std::string::npos) {
    read.fault_at = parse_number(read.fault.substr(colon + 1)).value_or(0);
    read.fault.resize(colon);
    if (read.fault_at == 0 || std::ranges::count(kCounted, read.fault) == 0)
      reject("EMULATED_FAULT");
  } else if (std::ranges::count(kPlain, read.fault) == 0) {
    reject("EMULATED_FAULT");
  }
  return read;
}

}  // namespace

const Settings& settings() {
  static const auto* const read = new Settings(read_settings());  // Outlives every destructor.
  return *read;
}

int card_of(int gpu) {
  return gpu - gpu % settings().instances;
}

cudaUUID_t uuid_of(int gpu) {
  Random random(gpu);
  cudaUUID_t uuid{};
  for (char& byte : uuid.bytes) byte = static_cast<char>(random.bits());
  return uuid;
}

std::string uuid_text(int gpu) {
  const cudaUUID_t uuid = uuid_of(gpu);
  std::string text = "GPU-";
  for (const char byte : uuid.bytes) {
    std::array<char, 3> digits{};
    std::snprintf(digits.data(), digits.size(), "%02x", static_cast<unsigned char>(byte));
    text += digits.data();
  }
  for (const std::size_t dash : {12, 17, 22, 27}) text.insert(dash, "-");
  return text;
}

}  // namespace drover::emulator
