#include "drover/ps/client/saved_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/files.h"
#include "drover/core/parts.h"
#include "drover/core/text.h"
#include "drover/ps/net/keys.h"

namespace drover::service {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kFormatVersion = 1;
constexpr const char* kVersionAttribute = "tables_version";

/// HDF5 would take a slash for a group, and a lone dot for the group that it is in.
std::string group_of(const TableSpec& spec) {
  if (spec.name.empty() || spec.name == ".") return spec.name.empty() ? "%" : "%2E";
  std::string name;
  for (const char c : spec.name) name += c == '%' ? "%25" : c == '/' ? "%2F" : std::string(1, c);
  return name;
}

std::string describe(const TableSpec& spec) {
  return fmt::format("{} {} under {}", spec.sparse ? "rows of" : "a vector of", spec.size,
                     spec.optimizer);
}

void link_table(const hdf5::Object& file, const TableSpec& spec,
                const std::vector<std::string>& parts, const std::vector<Saved>& saved) {
  Concatenation whole;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> steps;
  for (std::size_t server = 0; server < saved.size(); ++server) {
    whole.add(parts[server], saved[server].size);
    sizes.push_back(static_cast<std::int64_t>(saved[server].size));
    steps.push_back(saved[server].steps);
  }
  const hdf5::Object group = file.create_group(group_of(spec));
  group.set("description", describe(spec));
  group.write<std::int64_t>("steps_by_server", steps);
  for (const std::string& name : datasets_of(spec))
    whole.link<float>(file, group_of(spec) + '/' + name, spec.sparse ? spec.size : 0);
  if (!spec.sparse) return;
  group.write<std::int64_t>("rows_by_server", sizes);
  whole.link<Key>(file, group_of(spec) + "/keys", 0);
}

}  // namespace

std::vector<fs::path> SavedTables::begin_parts(int servers) const {
  if (fs::is_directory(file_)) throw Error("it is a folder");
  make_folders(folder_of_parts());
  const std::string tag = unique_tag();
  std::vector<fs::path> parts(servers);
  for (int server = 0; server < servers; ++server)
    parts[server] = folder_of_parts() / fmt::format("part-{}-{}.h5", tag, server);
  return parts;
}

void SavedTables::publish(const std::vector<fs::path>& parts,
                          const std::vector<std::vector<Saved>>& saved) const {
  std::vector<std::string> names;
  for (const fs::path& part : parts) {
    require_part(part);
    names.push_back(part.lexically_relative(file_.parent_path()));
  }
  hdf5::write_file(file_, [&](const hdf5::Object& file) {
    file.set(kVersionAttribute, kFormatVersion);
    list_parts(file, names);
    for (std::size_t table = 0; table < tables_.size(); ++table) {
      std::vector<Saved> by_server(saved.size());
      std::ranges::transform(saved, by_server.begin(),
                             [&](const std::vector<Saved>& all) { return all.at(table); });
      link_table(file, tables_[table], names, by_server);
    }
  });
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_of_parts(), ignored)) {
    if (entry.path().filename().string().starts_with("part-") &&
        std::ranges::count(parts, entry.path()) == 0)
      fs::remove(entry.path(), ignored);
  }
}

void SavedTables::check() const {
  if (!is_there(file_)) throw Error("there is no such file");
  hdf5::verify_file(file_);
  const hdf5::Object file = hdf5::open_file(file_);
  if (!file.has_attribute(kVersionAttribute)) throw Error("no ParameterServer saved it");
  if (file.get<std::int64_t>(kVersionAttribute) > kFormatVersion)
    throw Error("a newer Drover saved it");
  for (const TableSpec& spec : tables_) {
    if (!file.has(group_of(spec))) throw Error("it has no table " + quote(spec.name));
    const auto stored = file.open(group_of(spec)).get<std::string>("description");
    if (stored != describe(spec))
      throw Error(fmt::format("its table {} is {}, and not {}", quote(spec.name), printable(stored),
                              describe(spec)));
  }
}

std::vector<Saved> SavedTables::write_part(const TableParts& held) const {
  std::vector<Saved> saved;
  hdf5::write_file(file_, [&](const hdf5::Object& part) {
    for (std::size_t table = 0; table < tables_.size(); ++table)
      saved.push_back(held[table]->save(part.create_group(group_of(tables_[table]))));
  });
  return saved;
}

void SavedTables::verify_parts(int server, int servers) const {
  const std::vector<fs::path> parts = parts_of(hdf5::open_file(file_), file_);
  for (std::size_t i = server; i < parts.size(); i += servers) verify_part(parts[i]);
}

void SavedTables::load(const TableParts& held, int server, int servers) const {
  const hdf5::Object file = hdf5::open_file(file_);
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    const hdf5::Object group = file.open(group_of(tables_[table]));
    const std::vector<std::int64_t> steps = group.open("steps_by_server").read<std::int64_t>();
    held[table]->load(group,
                      std::ssize(steps) == servers ? steps[server] : std::ranges::max(steps));
  }
}

}  // namespace drover::service
