#include <Eigen/Core>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>

#include "drover/core/checksum.h"
#include "drover/core/error.h"
#include "drover/core/registry.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/state_dict.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "as safetensors files are");

enum class Container : std::uint8_t { hdf5, safetensors, pickle, unknown };

Container container_of(const fs::path& path) {
  std::array<char, 9> bytes{};
  std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
  const std::string_view start(bytes.data(), bytes.size());
  if (start.starts_with("\x89HDF")) return Container::hdf5;
  if (start.ends_with('{')) return Container::safetensors;
  const bool pickle = start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02");
  return pickle ? Container::pickle : Container::unknown;
}

template <class Value>
std::vector<Value> read_values(const fs::path& path, std::uint64_t offset, std::size_t count) {
  std::vector<Value> values(count);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(reinterpret_cast<char*>(values.data()),
                 static_cast<std::streamsize>(count * sizeof(Value))))
    throw Error("it is cut off; fetch it again");
  return values;
}

/// The tensor that lies in `place`, whose length is known to be within the file.
template <class Value>
std::vector<float> read_floats(const fs::path& path, Range place,
                               const std::vector<std::size_t>& shape) {
  double bytes = sizeof(Value);
  for (const std::size_t extent : shape) bytes *= static_cast<double>(extent);
  if (bytes != static_cast<double>(place.size()))
    throw Error("a tensor's length does not fit its shape; save it again");
  std::vector<float> floats;
  floats.reserve(place.size() / sizeof(Value));
  for (const Value value : read_values<Value>(path, place.begin, place.size() / sizeof(Value)))
    floats.push_back(static_cast<float>(value));
  return floats;
}

[[noreturn]] void refuse_type(const std::string& name) {
  throw Error(
      fmt::format("{} does not hold floats of 16, 32 or 64 bits; save it as float32", quote(name)));
}

/// The file is the length of a JSON header, that header, and the tensors' bytes.
StateDict open_safetensors(const fs::path& path) {
  constexpr std::uint64_t kLongestHeader = 100'000'000;  // The format's own limit.
  static const Registry<decltype(&read_floats<float>)> readers(
      "type", {{"F64", read_floats<double>},
               {"F32", read_floats<float>},
               {"F16", read_floats<Eigen::half>},
               {"BF16", read_floats<Eigen::bfloat16>}});

  const std::uint64_t length = read_values<std::uint64_t>(path, 0, 1).front();
  if (length > kLongestHeader) throw Error("it is not a safetensors file, or is damaged");
  const std::uint64_t start = sizeof(length) + length;
  StateDict tensors;
  try {
    const auto header = nlohmann::json::parse(read_values<char>(path, sizeof(length), length));
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") continue;
      const nlohmann::json& entry = item.value();
      const auto offsets = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
      if (offsets[0] > offsets[1] || offsets[1] > file_size(path) - start)
        throw Error("it is cut off; fetch it again");
      const auto shape = entry.at("shape").get<std::vector<std::size_t>>();
      const Range place{start + offsets[0], start + offsets[1]};
      tensors[item.key()] = {shape,
                             [=, name = item.key(), type = entry.at("dtype").get<std::string>()] {
                               if (!readers.contains(type)) refuse_type(name);
                               return readers.at(type)(path, place, shape);
                             }};
    }
  } catch (const nlohmann::json::exception&) {
    throw Error("its safetensors header is malformed; save it again");
  }
  return tensors;
}

void add_tensors(const hdf5::Object& group, const std::string& prefix, StateDict& tensors) {
  constexpr std::ptrdiff_t kDeepest = 16;  // Links can form a cycle.
  if (std::ranges::count(prefix, '.') > kDeepest) throw Error("its groups are nested too deeply");
  for (const std::string& member : group.members()) {
    const hdf5::Object object = group.open(member);
    const std::string name = prefix + member;
    if (!object.is_dataset()) {
      add_tensors(object, name + '.', tensors);
      continue;
    }
    tensors[name] = {object.dimensions(), [=] {
                       if (object.storage().type.find('f') == std::string::npos) refuse_type(name);
                       return object.read<float>();
                     }};
  }
}

}  // namespace

bool is_weights_file(const fs::path& path) {
  const Container container = container_of(path);
  if (container != Container::hdf5) return container != Container::unknown;
  try {
    return verify_checksum(path) == Checksum::absent &&
           !hdf5::open_file(path).has_attribute("format_version");
  } catch (const Error&) {
    return false;  // Reading it as a checkpoint will name the damage.
  }
}

StateDict open_weights_file(const fs::path& path) {
  const Container container = container_of(path);
  if (container == Container::pickle) {
    throw Error(
        "it is a pickle of torch.save, which only Python reads; write it with "
        "safetensors.torch.save_file(model.state_dict(), path)");
  }
  return container == Container::hdf5 ? tensors_in(hdf5::open_file(path)) : open_safetensors(path);
}

StateDict tensors_in(const hdf5::Object& group) {
  StateDict tensors;
  add_tensors(group, "", tensors);
  return tensors;
}

}  // namespace drover
