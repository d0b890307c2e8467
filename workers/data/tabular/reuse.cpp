#include "drover/workers/data/tabular/reuse.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/tabular/columns.h"

namespace drover {
namespace {

using Role = Schema::Role;

/// The table's own columns, with the roles that they have in the schema.
Schema roles_in(const TableRows& rows, const std::string& path, const Schema& schema) {
  Schema own{.columns = {rows.width(), {.role = Role::ignored}},
             .has_header = !rows.names().empty()};
  for (std::size_t i = 0; i < rows.names().size(); ++i) own.columns[i].name = rows.names()[i];
  std::vector<std::optional<std::size_t>> places = match_columns(schema, rows, path, false);
  try {
    places = match_columns(schema, rows, path, true);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it has no column for the label.
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (const std::optional<std::size_t> place = places[i])
      own.columns[*place].role = schema.columns[i].role;
  }
  return own;
}

bool is_input(Role role) {
  return role != Role::label && role != Role::ignored && role != Role::weight;
}

std::size_t place_of_label(const Schema& schema) {
  return std::ranges::find(schema.columns, Role::label, &Schema::Column::role) -
         schema.columns.begin();
}

/// As a flag would name it.
std::string name_of(const Schema& schema, std::size_t column) {
  const std::string& name = schema.columns[column].name;
  return name.empty() ? std::to_string(column + 1) : name;
}

/// The column that is named; or else the old label's; or else the only one that is new.
std::vector<std::size_t> find_new_labels(const Schema& own, const Schema& schema,
                                         const std::string& path, const TableOptions& options) {
  if (!options.label_column.empty())
    return find_columns(own, {options.label_column}, "label-column");
  if (!own.labels().empty()) return own.labels();
  std::vector<std::size_t> unknown;
  for (std::size_t i = 0; i < own.columns.size(); ++i) {
    const std::string& name = own.columns[i].name;
    if (own.columns[i].role == Role::ignored && std::ranges::count(options.ignored, name) == 0 &&
        std::ranges::count(schema.columns, name, &Schema::Column::name) == 0)
      unknown.push_back(i);
  }
  if (unknown.size() == 1) return unknown;
  throw InputError(path, "it is not clear which column is the new label; add --label-column");
}

}  // namespace

void require_same_roles(const Schema& schema, const TableRows& rows, const std::string& path,
                        const TableOptions& options, bool new_label) {
  const Schema own = roles_in(rows, path, schema);
  const auto require = [&](const std::string& name, std::string_view flag, const auto& allowed,
                           std::string_view otherwise) {
    for (const std::size_t column : find_columns(own, {name}, flag)) {
      if (allowed(own.columns[column].role)) continue;
      throw InputError(fmt::format("--{} does not suit the checkpoint, for {} {}", flag,
                                   own.title_of(column), otherwise));
    }
  };
  const auto no_input = [](Role role) { return !is_input(role); };
  for (const std::string& name : options.ignored)
    require(name, "ignore-columns", no_input, "is an input of its model; leave it in");
  for (const std::string& name : options.text_columns) {
    require(
        name, "text-columns", [](Role role) { return role != Role::number; },
        "is a number to its model; leave the flag out");
  }
  for (const std::string& name : options.id_columns) {
    require(
        name, "id-columns", [](Role role) { return role == Role::id; },
        "is no id to its model; leave the flag out");
  }
  if (!options.weight_column.empty()) {
    require(
        options.weight_column, "weight-column", [](Role role) { return role == Role::weight; },
        "was not its weight; use --weights-from");
  }
  if (!options.label_column.empty() && new_label) {
    require(options.label_column, "label-column", no_input,
            "is an input of its model; name another");
  } else if (!options.label_column.empty()) {
    require(
        options.label_column, "label-column", [](Role role) { return role == Role::label; },
        "is not its label; to learn another, use --init-from with --new-head");
  } else if (!new_label && options.supervised && !rows.appended_labels() &&
             place_of_label(own) == own.columns.size()) {
    throw InputError(path, fmt::format("it lacks {}, which is the checkpoint's label; add it or, "
                                       "to learn another, use --init-from with --new-head",
                                       schema.title_of(place_of_label(schema))));
  }
}

TableOptions options_for_new_label(const Schema& schema, const TableRows& rows,
                                   const std::string& path, TableOptions options) {
  const Schema own = roles_in(rows, path, schema);
  const std::vector<std::size_t> labels = rows.appended_labels()
                                              ? std::vector<std::size_t>()
                                              : find_new_labels(own, schema, path, options);
  if (options.label_column.empty()) {
    for (const std::size_t label : labels)
      options.label_column += (options.label_column.empty() ? "" : ",") + name_of(own, label);
  }
  options.ignored.clear();
  for (std::size_t i = 0; i < rows.own_width(); ++i) {
    const Role role = own.columns[i].role;
    if (role == Role::text) options.text_columns.push_back(name_of(own, i));
    if (!is_input(role) && std::ranges::count(labels, i) == 0)
      options.ignored.push_back(name_of(own, i));
  }
  return options;
}

Schema with_label_of(Schema schema, const Schema& found) {
  schema.numeric_target = found.numeric_target;
  if (schema.labels().size() > 1 || found.labels().size() > 1) {
    std::erase_if(schema.columns,
                  [](const Schema::Column& column) { return column.role == Role::label; });
    for (const std::size_t i : found.labels()) {
      const std::size_t place = schema.has_header && found.has_header
                                    ? schema.columns.size()
                                    : std::min(i, schema.columns.size());
      schema.columns.insert(schema.columns.begin() + static_cast<std::ptrdiff_t>(place),
                            found.columns[i]);
    }
    return schema;
  }
  Schema::Column label = found.label();
  std::size_t place = place_of_label(schema);
  if (!(schema.has_header && found.has_header)) {  // Then columns go by position.
    if (const std::size_t moved = place_of_label(found);
        schema.columns.at(moved).role == Role::ignored) {
      schema.columns[place] = {.name = schema.columns[place].name, .role = Role::ignored};
      place = moved;
    }
    label.name = schema.columns[place].name;
  }
  schema.columns[place] = std::move(label);
  return schema;
}

}  // namespace drover
