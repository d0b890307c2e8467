#include "drover/jobs/runtime/settings.h"

#include <nlohmann/json.hpp>

#include "drover/core/error.h"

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

std::string pack_settings(const Settings& settings) {
  std::string packed;
  json::to_cbor(settings, packed);
  return packed;
}

Settings unpack_settings(std::string_view packed) {
  return json::from_cbor(packed).get<Settings>();
}

}  // namespace drover
