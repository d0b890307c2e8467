#include "drover/jobs/runtime/command_line.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/program_options.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/input_file.h"
#include "drover/workers/data/tabular/cell.h"

namespace drover {
namespace {

namespace po = boost::program_options;

po::options_description describe(const Flags& flags) {
  constexpr unsigned kWidth = 100;
  po::options_description all(kWidth);
  for (const FlagGroup& group : flags.groups()) {
    po::options_description section(group.title, kWidth);
    for (const Flag& flag : group.flags) {
      if (flag.hint.empty()) {
        section.add_options()(flag.name.c_str(), flag.help.c_str());
        continue;
      }
      const std::string help = flag.help + flag.default_note();
      section.add_options()(flag.name.c_str(), po::value<std::string>()->value_name(flag.hint),
                            help.c_str());
    }
    all.add(section);
  }
  return all;
}

std::vector<po::option> tokenise(const Flags& flags, const std::vector<std::string>& arguments) {
  // No abbreviations, which a later flag could break, and no short flags, so that -1 is a value.
  constexpr int kStyle = po::command_line_style::allow_long |
                         po::command_line_style::long_allow_adjacent |
                         po::command_line_style::long_allow_next;
  const po::options_description description = describe(flags);
  try {
    return po::command_line_parser(arguments)
        .options(description)
        .style(kStyle)
        .allow_unregistered()
        .run()
        .options;
  } catch (const po::error& error) {
    throw InputError(printable(error.what()) + "; --help all shows what each flag takes");
  }
}

/// A value without the quotes around it, or else without the comment after it.
std::string bare_value(std::string_view text) {
  text = trim(text);
  if (text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t end = text.find(text.front(), 1);
    const std::string_view rest = end == std::string_view::npos ? "?" : trim(text.substr(end + 1));
    if (!rest.empty() && !rest.starts_with('#')) {
      throw InputError(fmt::format("{} is not one quoted value; check its quotes", quote(text)));
    }
    return std::string(text.substr(1, end - 1));
  }
  return std::string(trim(text.substr(0, std::min(text.find(" #"), text.find("\t#")))));
}

/// With plain spaces for the invisible ones that come with text from a web page, up to any quote.
std::string with_plain_spaces(std::string_view text) {
  std::string head(text.substr(0, text.find_first_of("\"'")));
  const std::string_view quoted = text.substr(head.size());
  for (const char* space : {"\u00a0", "\u202f", "\u200b", "\ufeff"})
    boost::replace_all(head, space, " ");
  return head.append(quoted);
}

/// Reads "name = value", or "--name value" as it stands on a command line.
void read_setting(const Flags& flags, std::string_view line, Settings& settings) {
  if (line.starts_with("--")) line.remove_prefix(2);
  const std::size_t end = std::min(line.size(), line.find_first_of("= \t"));
  std::string name(line.substr(0, end));
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0) {
    throw InputError(fmt::format("{} is not a setting; write lines like lr = 0.01", quote(line)));
  }
  name = plain_name(name);
  std::ranges::replace(name, '_', '-');
  std::string_view rest = trim(line.substr(end));
  const bool bare_name = rest.empty() || rest.starts_with('#');
  if (rest.starts_with('=')) rest.remove_prefix(1);

  const bool is_switch = flags.at(name).hint.empty();
  const std::string value = !bare_name ? bare_value(rest) : is_switch ? "true" : "";
  if (name == "config") throw InputError("a config file cannot name another");
  flags.check(name, value);
  if (settings.emplace(name, value).first->second != value) {
    throw InputError(fmt::format("{} is set twice; keep one", name));
  }
}

}  // namespace

Settings read_command_line(const Flags& flags, const std::vector<std::string>& arguments,
                           std::vector<std::string>* operands) {
  Settings settings;
  const auto dashes =
      flags.lead_to_command() ? std::ranges::find(arguments, "--") : arguments.end();
  if (dashes != arguments.end()) settings["command"] = pack_words({dashes + 1, arguments.end()});
  for (const po::option& option : tokenise(flags, {arguments.begin(), dashes})) {
    if (option.string_key.empty() && operands != nullptr) {
      operands->insert(operands->end(), option.value.begin(), option.value.end());
      continue;
    }
    if (option.string_key.empty()) {
      throw InputError(
          fmt::format("{} belongs to no flag; write flags as --name value, and {}",
                      quote(option.value.empty() ? "" : option.value.front()),
                      flags.lead_to_command() ? "the command after --" : "a glob in quotes"));
    }
    const std::string value = option.value.empty() ? "true" : option.value.front();
    flags.check(option.string_key, value);
    if (value.starts_with("--")) {
      throw InputError(
          fmt::format("--{} needs a value before {}", option.string_key, quote(value)));
    }
    std::string& text = settings[option.string_key];
    if (!flags.at(option.string_key).repeats) text.clear();
    text.append(text.empty() ? "" : "\n").append(value);
  }
  return settings;
}

Settings read_config_file(const Flags& flags, const std::string& path) {
  Settings settings;
  LineReader lines(path);
  while (const std::optional<std::string_view> raw = lines.next()) {
    const std::string plain = with_plain_spaces(*raw);
    const std::string_view line = trim(plain);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    try {
      read_setting(flags, line, settings);
    } catch (const InputError& error) {
      throw InputError(path, lines.line_number(), error.what());
    }
  }
  return settings;
}

std::string describe_flags(const Flags& flags) {
  std::ostringstream text;
  text << describe(flags);
  return text.str();
}

std::vector<std::string> write_command_line(const Flags& flags, const Settings& settings) {
  std::vector<std::string> words;
  std::vector<std::string> command;
  if (settings.contains("command")) command = unpack_words(settings.at("command"));
  for (const auto& [name, text] : settings) {
    if (name == "command") continue;
    if (!command.empty() && flags.find(name) == nullptr) {
      command.insert(command.end(), {"--" + name, text});
      continue;
    }
    const bool is_switch = flags.at(name).hint.empty();
    if (!is_switch || Value(name, text).boolean()) words.push_back("--" + name);
    if (!is_switch) words.push_back(text);
  }
  if (!command.empty()) words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

}  // namespace drover
