#include "drover/jobs/checkpoint/state_dict.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

/// The tensors that share a name up to its last dot, as "fc1.weight" and "fc1.bias" do.
struct Module {
  std::string prefix;                                      ///< "fc1."
  std::map<std::string, std::vector<std::size_t>> shapes;  ///< By the rest of their names.

  std::string name() const { return prefix.substr(0, prefix.rfind('.')); }
  /// Whether it is a named part of a numbered module, as "layer1.0.bn1." is.
  bool in_block() const {
    const std::vector<std::string> parts = split(name(), '.');
    return std::ranges::adjacent_find(parts,
                                      [](const std::string& outer, const std::string& inner) {
                                        return parse_integer(outer) && !parse_integer(inner);
                                      }) != parts.end();
  }
  std::string describe() const {
    std::vector<std::string> parts;
    for (const auto& [tensor, shape] : shapes)
      parts.insert(parts.begin(), fmt::format("{} {}", printable(tensor), shape));
    return fmt::format("{}", fmt::join(parts, ", "));
  }
};

/// Modules by their names without digits and dots, each in the order of its numbers.
using Sequences = std::map<std::string, std::deque<Module>>;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

std::vector<std::uint64_t> numbers_in(const Module& module) {
  std::vector<std::uint64_t> numbers;
  bool within = false;
  for (const char c : module.prefix) {
    if (!std::exchange(within, is_digit(c)) && within) numbers.push_back(0);
    if (within) numbers.back() = 10 * numbers.back() + (c - '0');
  }
  return numbers;
}

std::string stem_of(const Module& module) {
  std::string stem = module.prefix;
  std::erase_if(stem, [](char c) { return is_digit(c) || c == '.'; });
  return stem;
}

Sequences sequences_of(const StateDict& tensors) {
  std::map<std::string, Module> modules;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with("num_batches_tracked")) continue;  // It changes no output.
    const std::string prefix = name.substr(0, name.rfind('.') + 1);
    Module& module = modules.try_emplace(prefix, Module{prefix}).first->second;
    module.shapes[name.substr(prefix.size())] = tensor.shape;
  }
  Sequences sequences;
  for (const auto& [prefix, module] : modules) sequences[stem_of(module)].push_back(module);
  for (auto& [stem, sequence] : sequences) std::ranges::stable_sort(sequence, {}, numbers_in);
  return sequences;
}

/// The first module of each sequence, described.
std::string list_next(const Sequences& sequences) {
  constexpr std::size_t kMostListed = 3;
  std::vector<std::string> parts;
  for (const auto& [stem, sequence] : sequences) {
    if (parts.size() == kMostListed) break;
    parts.push_back(
        fmt::format("{} with {}", quote(sequence.front().name()), sequence.front().describe()));
  }
  return parts.empty() ? "no more layers" : fmt::format("{}", fmt::join(parts, ", and "));
}

/// Removes the one module that is next in its sequence and has the shapes that are wanted.
Module take_match(Sequences& sequences, const Module& wanted, bool is_head) {
  const auto same_shapes = [&](const auto& entry) {
    return entry.second.front().shapes == wanted.shapes;
  };
  // A block's parts often have equal shapes, and "layer1.0.bn1" is then the match of "3.bn1".
  const auto same_name = [stem = stem_of(wanted)](const auto& entry) {
    return entry.first.ends_with(stem) && entry.second.front().in_block() == !stem.empty();
  };
  const bool by_name = std::ranges::any_of(
      sequences, [&](const auto& entry) { return same_shapes(entry) && same_name(entry); });
  const auto fits = [&](const auto& entry) {
    return same_shapes(entry) && (!by_name || same_name(entry));
  };
  const auto found = std::ranges::find_if(sequences, fits);
  if (found == sequences.end()) {
    throw Error(fmt::format(
        "layer {} of the model has {}, where the file has {}; {}", wanted.name(), wanted.describe(),
        list_next(sequences),
        is_head ? "for other labels, add --new-head" : "give the --model that it was saved from"));
  }
  if (const auto rival = std::find_if(std::next(found), sequences.end(), fits);
      rival != sequences.end()) {
    throw Error(fmt::format(
        "both {} and {} fit layer {} of the model; name them by their order, as nn.Sequential does",
        quote(found->second.front().name()), quote(rival->second.front().name()), wanted.name()));
  }
  Module match = std::move(found->second.front());
  found->second.pop_front();
  if (found->second.empty()) sequences.erase(found);
  return match;
}

}  // namespace

void load_state_dict(const StateDict& tensors, const Model& model, bool new_head,
                     ModelState state) {
  std::vector<std::pair<const Parameter*, std::span<float>>> places;
  for (const Parameter& tensor : model.parameters()) places.emplace_back(&tensor, state.weights);
  for (const Parameter& tensor : model.buffers()) places.emplace_back(&tensor, state.buffers);
  StateDict own;
  for (const auto& [tensor, flat] : places) own[tensor->name] = {tensor->shape};
  std::vector<Module> layers;
  for (auto& [stem, sequence] : sequences_of(own))
    layers.insert(layers.end(), sequence.begin(), sequence.end());
  std::ranges::stable_sort(layers, {}, numbers_in);
  if (new_head) layers.pop_back();

  Sequences stored = sequences_of(tensors);
  std::map<std::string, std::string> sources;  // By the model's names.
  for (const Module& layer : layers) {
    const Module match = take_match(stored, layer, !new_head && &layer == &layers.back());
    for (const auto& [tensor, shape] : layer.shapes)
      sources[layer.prefix + tensor] = match.prefix + tensor;
  }
  const bool only_old_head = new_head && stored.size() == 1 && stored.begin()->second.size() == 1;
  if (!stored.empty() && !only_old_head) {
    throw Error(
        fmt::format("the model has no place for {}; give the --model that it was saved from",
                    list_next(stored)));
  }

  for (const auto& [tensor, flat] : places) {
    const auto source = sources.find(tensor->name);
    if (source == sources.end()) continue;
    const std::vector<float> values = tensors.at(source->second).read();
    if (!all_finite(values))
      throw Error(fmt::format("{} holds values that are not finite", quote(source->second)));
    tensor->from_torch(values, flat);
  }
}

}  // namespace drover
