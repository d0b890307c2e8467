#include "drover/jobs/runtime/settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

using nlohmann::json;

std::string settings_to_json(const Settings& settings) {
  json object = json::object();
  for (const auto& [name, text] : settings) {
    const json value = json::parse(text, nullptr, false);
    object[name] = value.is_number() || value.is_boolean() ? value : json(text);
  }
  return object.dump(-1, ' ', false, json::error_handler_t::replace);
}

Settings settings_from_json(std::string_view text) {
  const json object = json::parse(text, nullptr, false);
  if (!object.is_object()) throw Error("its config is not a JSON object");
  Settings settings;
  for (const auto& item : object.items()) {
    const json& value = item.value();
    settings[item.key()] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return settings;
}

std::string pack_words(const std::vector<std::string>& words) {
  try {
    return json(words).dump();
  } catch (const json::exception&) {
    throw InputError("a word of the command is not UTF-8, so it could not be saved; rename it");
  }
}

std::vector<std::string> unpack_words(std::string_view packed) {
  const json list = json::parse(packed, nullptr, false);
  if (!list.is_array() || list.empty() || !std::ranges::all_of(list, &json::is_string))
    throw InputError("end the flags with --, and then give the command, as in -- python train.py");
  return list;
}

std::string command_text(const Settings& settings) {
  std::string text;
  for (const std::string& word : unpack_words(setting(settings, "command")))
    text += (text.empty() ? "" : " ") + shell_word(word);
  return text;
}

std::string pack_settings(const Settings& settings) {
  std::string packed;
  json::to_cbor(settings, packed);
  return packed;
}

Settings unpack_settings(std::string_view packed) {
  return json::from_cbor(packed).get<Settings>();
}

}  // namespace drover
