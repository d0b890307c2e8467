#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

/// Flags as text, by their names without the leading dashes.
using Settings = std::map<std::string, std::string, std::less<>>;

/// Empty if it is not there.
inline std::string setting(const Settings& settings, std::string_view name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

inline bool chosen(const Settings& settings, std::string_view name) {
  return settings.contains(name) && setting(settings, name) != "auto";
}

/// The command whose flags these are: train, rl, impala or run.
inline std::string job_of(const Settings& stored) {
  if (!stored.contains("env")) return stored.contains("command") ? "run" : "train";
  const bool first =
      setting(stored, "algorithm") == "impala" && setting(stored, "policy-version") == "1";
  return first || !stored.contains("algorithm") ? "impala" : "rl";
}

/// The setting `command` is a JSON list of words.
std::string pack_words(const std::vector<std::string>& words);
std::vector<std::string> unpack_words(std::string_view packed);

/// As it would be typed in a shell.
std::string command_text(const Settings& settings);

/// A JSON object in which numbers and switches have their natural types.
std::string settings_to_json(const Settings& settings);
Settings settings_from_json(std::string_view text);

/// Byte for byte, for other ranks.
std::string pack_settings(const Settings& settings);
Settings unpack_settings(std::string_view packed);

}  // namespace drover
