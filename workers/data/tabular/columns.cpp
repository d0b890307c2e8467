#include "drover/workers/data/tabular/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

using Places = std::vector<std::optional<std::size_t>>;

Places by_name(const Schema& schema, const std::vector<std::string>& names) {
  std::unordered_map<std::string, std::size_t> exact;
  std::unordered_map<std::string, std::size_t> loose;
  for (std::size_t place = 0; place < names.size(); ++place) {
    exact.emplace(names[place], place);
    loose.emplace(plain_name(names[place]), place);
  }
  for (const Schema::Column& column : schema.columns) {  // A column that has its owner is not lent.
    if (exact.contains(column.name)) loose.erase(plain_name(column.name));
  }

  Places places;
  for (const Schema::Column& column : schema.columns) {
    const std::string plain = plain_name(column.name);
    if (column.name.empty()) {
      places.push_back(places.size() < names.size() && names[places.size()].empty()
                           ? std::optional(places.size())
                           : std::nullopt);
    } else {
      places.push_back(exact.contains(column.name) ? std::optional(exact[column.name])
                       : loose.contains(plain)     ? std::optional(loose[plain])
                                                   : std::nullopt);
    }
  }
  return places;
}

/// The table may lack the label, and its own may have come from elsewhere.
Places by_position(const Schema& schema, const TableRows& rows, const std::string& path) {
  const std::size_t width = schema.columns.size();
  const std::size_t given = rows.width() - (rows.ends_with_labels() ? 1 : 0);
  if (given != width - 1 && (given != width || rows.ends_with_labels())) {
    throw InputError(path,
                     fmt::format("it has {}, but the training data has {} and a label; give it the "
                                 "same, in the same order",
                                 counted(static_cast<std::int64_t>(given), "column"), width - 1));
  }
  Places places;
  std::size_t next = 0;
  for (const Schema::Column& column : schema.columns) {
    const bool apart = column.role == Schema::Role::label && given < width;
    places.push_back(!apart                    ? std::optional(next++)
                     : rows.ends_with_labels() ? std::optional(given)
                                               : std::nullopt);
  }
  return places;
}

}  // namespace

Places match_columns(const Schema& schema, const TableRows& rows, const std::string& path,
                     bool label_needed) {
  const bool named = schema.has_header && !rows.names().empty();
  Places places = named ? by_name(schema, rows.names()) : by_position(schema, rows, path);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Schema::Role role = schema.columns[i].role;
    if (role == Schema::Role::ignored || (role == Schema::Role::label && !label_needed)) {
      places[i].reset();
    } else if (!places[i]) {
      throw InputError(path, fmt::format("it lacks {}, which is {} of the training data; add it",
                                         schema.title_of(i),
                                         role == Schema::Role::label ? "the label" : "an input"));
    }
  }
  return places;
}

std::size_t place_of_label(const Schema& schema, const TableRows& rows, const std::string& path) {
  return match_columns(schema, rows, path, true)
      .at(&schema.label() - schema.columns.data())
      .value();
}

std::size_t find_column(const Schema& schema, const std::string& name, std::string_view flag) {
  std::vector<std::string> names;
  names.reserve(schema.columns.size());
  for (const Schema::Column& column : schema.columns) names.push_back(column.name);
  auto found = std::ranges::find(names, name);
  if (found == names.end()) found = std::ranges::find(names, plain_name(name), plain_name);
  if (found != names.end()) return found - names.begin();

  const std::int64_t number = name == "last"    ? std::ssize(names)
                              : name == "first" ? 1
                                                : parse_integer(name).value_or(0);
  if (number >= 1 && number <= std::ssize(names)) return number - 1;
  const std::optional<std::string> meant = schema.has_header ? nearest(name, names) : std::nullopt;
  throw InputError(fmt::format(
      "--{} names {}, which is no column; {}", flag, quote(name),
      meant ? "did you mean " + quote(*meant) + "?"
            : fmt::format("give {}a number from 1 to {}",
                          schema.has_header ? "a name from the header, or " : "", names.size())));
}

}  // namespace drover
