#include "drover/jobs/report/pack.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "drover/core/files.h"
#include "drover/core/parts.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/table_reader.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/config.h"

namespace drover {
namespace {

template <class T>
void copy_dataset(const hdf5::Object& from, const hdf5::Object& group, const std::string& name) {
  constexpr std::size_t kAtOnce = 1 << 22;
  const hdf5::Dimensions shape = from.dimensions();
  const hdf5::Object to = group.create<T>(name, shape);
  const std::size_t size =
      std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
  std::vector<T> values;
  for (std::size_t first = 0; first < size; first += kAtOnce) {
    values.resize(std::min(kAtOnce, size - first));
    from.read_flat(first, std::span(values));
    to.write_flat<T>(first, values);
  }
}

/// `to` starts as a copy of `from`.
void fill_in(const hdf5::Object& from, const hdf5::Object& to) {
  const bool has_table = from.has("table_shards") && from.has("optimizer");
  if (has_table && read_rule(from)) {
    to.remove("table");
    for (const std::string& name : to.open("optimizer").members())
      to.open("optimizer").remove(name);
    merge_changes(from, to);
  }
  for (const std::string& name : to.members()) {
    const hdf5::Object member = to.open(name);
    if (!member.is_dataset()) {
      fill_in(from.open(name), member);
    } else if (const hdf5::Storage storage = member.storage(); storage.is_virtual) {
      to.remove(name);
      (storage.type.ends_with("u8") ? copy_dataset<Key> : copy_dataset<float>)(from.open(name), to,
                                                                               name);
    }
  }
  if (has_table) to.remove("table_shards");
}

}  // namespace

const Flags& pack_flags() {
  static const FlagTable<JobConfig> flags{
      {"Output",
       {{"out", "FILE", "", "The file to write, which must not exist",
         [](JobConfig&, V v) { v.text(); }}}}};
  return flags;
}

std::string pack(const std::vector<std::string>& arguments, Console& /*console*/) {
  std::vector<std::string> paths;
  const Settings given = read_command_line(pack_flags(), arguments, &paths);
  refuse_if(paths.size() != 1 || !given.contains("out"),
            "name one run folder or checkpoint, and the file to write, as in drover pack runs/big "
            "--out big.h5");
  const std::filesystem::path out = given.at("out");
  if (is_there(out))
    throw InputError(out.string(), "it exists; remove it, or choose another --out");

  const std::filesystem::path checkpoint = checkpoint_at(paths.front());
  const Manifest manifest = verify_checkpoint(checkpoint);
  // HDF5 reads a part that has gone as NaN, and a run that goes on removes its old ones.
  const auto require_unchanged = [&](const hdf5::Object& file) {
    if (file.open("progress").get<std::int64_t>("steps") != manifest.progress.steps ||
        !std::ranges::all_of(manifest.parts, is_there))
      throw Error("the run replaced its checkpoint meanwhile; try again");
  };
  const hdf5::Object from = hdf5::open_file(checkpoint);
  hdf5::write_edited(out, checkpoint, [&](const hdf5::Object& to) {
    require_unchanged(to);
    if (manifest.parts.empty()) return;
    fill_in(from, to);
    to.remove_attribute(kPartsAttribute);
    require_unchanged(from);
  });
  return printable(out.string()) + '\n';
}

}  // namespace drover
