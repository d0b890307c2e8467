#include "drover/workers/data/tabular/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

using Role = Schema::Role;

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

/// The table may lack the labels, and then the weight. Its own labels may have come from elsewhere.
Places by_position(const Schema& schema, const TableRows& rows, const std::string& path,
                   bool label_needed) {
  const std::size_t width = schema.columns.size();
  const std::size_t labels = schema.labels().size();
  const std::size_t weights =
      std::ranges::count(schema.columns, Role::weight, &Schema::Column::role);
  const std::size_t given = rows.own_width();
  const std::optional<LabelShape> appended = rows.appended_labels();
  if (appended && appended->size() != labels && label_needed) {
    throw InputError(
        path,
        fmt::format(
            "each of its rows has {}, but the training data's have {}; give both the same shape",
            appended->text(), labels));
  }
  const bool labels_apart = given < width || appended;
  const bool weighted = !labels_apart || given == width - labels;
  if (given != width - (labels_apart ? labels : 0) - (weighted ? 0 : weights)) {
    throw InputError(
        path, fmt::format("it has {}, but the training data has {} and {}; give it the "
                          "same, in the same order",
                          counted(static_cast<std::int64_t>(given), "column"), width - labels,
                          labels == 1 ? "a label" : LabelShape::list(labels).text()));
  }
  // One column short, it could lack either.
  if (labels_apart && !appended && labels == weights && weighted) {
    throw InputError(
        path,
        "it lacks either the label or the weight of the training data; give it both, or neither");
  }
  Places places;
  std::size_t next = 0;
  std::size_t next_label = given;
  for (const Schema::Column& column : schema.columns) {
    if (column.role == Role::label && labels_apart) {
      places.push_back(next_label < rows.width() ? std::optional(next_label++) : std::nullopt);
    } else {
      places.push_back(column.role != Role::weight || weighted ? std::optional(next++)
                                                               : std::nullopt);
    }
  }
  return places;
}

bool is_named(const Schema& schema, std::string_view name) {
  return std::ranges::count(schema.columns, name, &Schema::Column::name) > 0;
}

}  // namespace

Places match_columns(const Schema& schema, const TableRows& rows, const std::string& path,
                     bool label_needed) {
  const bool named = schema.has_header && !rows.names().empty();
  Places places =
      named ? by_name(schema, rows.names()) : by_position(schema, rows, path, label_needed);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Role role = schema.columns[i].role;
    if (role == Role::ignored || (!schema.columns[i].is_input() && !label_needed)) {
      places[i].reset();
    } else if (!places[i] && role != Role::weight) {
      throw InputError(
          path, fmt::format("it lacks {}, which is {} of the training data; add it",
                            schema.title_of(i), role == Role::label ? "the label" : "an input"));
    }
  }
  return places;
}

void announce_uses(const Schema& schema, const Places& places, TableRows& rows) {
  using Use = TableRows::Use;
  std::vector<Use> uses(rows.width(), Use::none);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Schema::Column& column = schema.columns[i];
    if (const std::optional<std::size_t> place = places[i])
      uses[*place] = column.role == Role::id ? Use::ids
                     : column.words.empty()  ? Use::any
                                             : Use::words;
  }
  for (std::size_t place = 0; place < uses.size(); ++place) rows.use(place, uses[place]);
}

std::vector<std::size_t> places_of_labels(const Schema& schema, const Places& places) {
  std::vector<std::size_t> labels = schema.labels();
  for (std::size_t& label : labels) label = places[label].value();
  return labels;
}

std::vector<std::size_t> find_columns(const Schema& schema, const std::vector<std::string>& names,
                                      std::string_view flag) {
  std::vector<std::size_t> found;
  for (const std::string& name : names) {
    if (name.empty() || is_named(schema, name)) {
      found.push_back(find_column(schema, name, flag));
      continue;
    }
    for (const std::string& part : split(name, ',')) {
      const std::size_t dots = is_named(schema, part) ? std::string::npos : part.find("..");
      const std::size_t first = find_column(schema, part.substr(0, dots), flag);
      const std::size_t last =
          dots == std::string::npos ? first : find_column(schema, part.substr(dots + 2), flag);
      for (std::size_t i = std::min(first, last); i <= std::max(first, last); ++i)
        found.push_back(i);
    }
  }
  return found;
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
