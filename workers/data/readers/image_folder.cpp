#include "drover/workers/data/readers/image_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/readers/globs.h"
#include "drover/workers/data/readers/idx_folder.h"
#include "drover/workers/data/readers/image_file.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name == "__MACOSX";
}

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, plain_name(path.extension().string())) > 0;
}

bool is_image(const fs::path& path) {
  return has_extension(path, {".png", ".jpg", ".jpeg", ".pgm", ".ppm"});
}

/// Visits the files below a folder, until `visit` returns false.
template <class Visit>
void walk(const fs::path& folder, const Visit& visit) {
  try {
    for (fs::recursive_directory_iterator
             next(folder, fs::directory_options::follow_directory_symlink),
         end;
         next != end; ++next) {
      if (is_hidden(next->path())) {
        next.disable_recursion_pending();
      } else if (!next->is_directory() && !visit(next->path())) {
        return;
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw InputError(error.path1().empty() ? folder.string() : error.path1().string(),
                     error.code().message());
  }
}

std::optional<fs::path> test_folder(const fs::path& folder) {
  for (const char* name : {"test", "val", "valid", "validation"}) {
    if (is_folder(folder / "train") && is_folder(folder / name)) return folder / name;
  }
  return std::nullopt;
}

fs::path root_of(const fs::path& folder, Split split) {
  if (const std::optional<fs::path> test = test_folder(folder))
    return split == Split::test ? *test : folder / "train";
  // Beside other folders, it is a class: of vehicles, say.
  const auto folders =
      std::ranges::count_if(fs::directory_iterator(folder), [](const fs::directory_entry& entry) {
        return entry.is_directory() && !is_hidden(entry.path());
      });
  return folders == 1 && is_folder(folder / "train") ? folder / "train" : folder;
}

std::string class_of(const fs::path& image, const fs::path& root) {
  const fs::path within = image.lexically_relative(root);
  if (!within.has_parent_path())
    throw InputError(image.string(),
                     "it has no class; put each class's images in a folder of their own");
  return as_utf8(within.begin()->string());
}

double label_of(const std::string& image, const fs::path& root, const Schema& schema) {
  const std::string name = class_of(image, root);
  const std::vector<std::string>& words = schema.label().words;
  if (const std::optional<double> number = parse_real(name); number && words.empty())
    return *number;
  const auto found = std::ranges::lower_bound(words, name);
  if (found != words.end() && *found == name) return static_cast<double>(found - words.begin());
  throw InputError(image, fmt::format("{} is not among the training data's labels; give both the "
                                      "same, or fine-tune with --new-head",
                                      quote(name)));
}

/// That of the first; but in colour, if any of a sample is.
Shape shape_of(const std::vector<std::string>& images, const Source& source) {
  constexpr std::size_t kSample = 64;
  const std::optional<Shape> known = source.known ? source.known->shape : source.image_shape;
  if (known && known->is_image && (known->channels == 1 || known->channels == 3)) return *known;
  Shape shape = source.table.image_size.value_or(read_image(images.front()).shape);
  shape.channels = 1;
  for (std::size_t i = 0; i < images.size() && shape.channels == 1;
       i += 1 + images.size() / kSample)
    shape.channels = read_image(images[i]).shape.channels;
  return shape;
}

void require_fit(const Image& image, const std::string& path, const Shape& shape,
                 const Source& source, const Share& share) {
  if (image.shape.channels > shape.channels)
    share.warn("colour images were made grey, as the others are", 1);
  if (image.had_16_bits)
    share.warn("16-bit images were rounded to 8 bits; an array keeps them all", 1);
  if (source.table.image_size ||
      (image.shape.height == shape.height && image.shape.width == shape.width))
    return;
  throw InputError(
      path, fmt::format(
                "it is {}x{}, where {}x{} was expected; add --image-size {}x{} to resize them all",
                image.shape.height, image.shape.width, shape.height, shape.width, shape.height,
                shape.width));
}

}  // namespace

bool is_image_folder(const std::string& path) {
  constexpr int kMostOthers = 100;
  if (!is_folder(path) || find_images(path, Split::train) || find_images(path, Split::test))
    return false;
  bool found = false;
  int others = 0;
  walk(path, [&](const fs::path& file) {
    found = is_image(file);
    return !found && ++others < kMostOthers;
  });
  return found;
}

bool has_test_images(const std::string& folder) {
  return test_folder(folder).has_value();
}

std::vector<std::string> list_images(const std::string& folder, Split split) {
  std::vector<std::string> images;
  const fs::path root = root_of(folder, split);
  walk(root, [&](const fs::path& file) {
    if (is_image(file)) images.push_back(file.string());
    if (!has_extension(file, {".bmp", ".gif", ".tif", ".tiff", ".webp", ".heic", ".avif"}))
      return true;
    throw InputError(file.string(),
                     "images of this format are not read; convert it to PNG or JPEG, or remove it");
  });
  if (images.empty()) throw InputError(root.string(), "it holds no PNG or JPEG image");
  std::ranges::sort(images);
  return images;
}

Schema schema_of_image_folder(const Source& source) {
  const fs::path root = root_of(source.path, Split::train);
  std::set<std::string> classes;
  for (const std::string& image : list_images(source.path, Split::train))
    classes.insert(class_of(image, root));
  if (std::ranges::all_of(classes,
                          [](const std::string& name) { return parse_integer(name).has_value(); }))
    return {};
  if (source.goal == Goal::regression)
    throw InputError(
        source.path,
        "its folders are classes, and regression needs numbers; use another --model or --task");
  return {.columns = {{.role = Schema::Role::label, .words = {classes.begin(), classes.end()}}}};
}

Dataset read_image_folder(const Source& source, Split split, const Schema& schema,
                          const Share& share) {
  if (schema.is_table())
    throw InputError(source.path,
                     "it holds images, but the training data was a table; check the path");
  if (!source.labels.empty() || !source.weights.empty())
    throw InputError(source.path,
                     "its folders give the labels, and it takes no others, nor weights; "
                     "--class-weight still works");
  const std::vector<std::string> images = list_images(source.path, split);
  const fs::path root = root_of(source.path, split);
  Dataset data{Storage::bytes, shape_of(images, source)};
  const std::size_t mine = share.rows_of(images.size());
  share.require_room(source.path, mine, static_cast<double>(mine) * data.memory_of(0));
  share.reserve(mine, data);
  for (std::size_t row = 0; row < images.size(); ++row) {
    throw_if_stopped(share.stop);
    const double label = source.labelled ? label_of(images[row], root, schema) : 0;
    if (!share.claims(row, label, data)) continue;
    data.labels.push_back(label);
    const Image image = read_image(images[row]);
    require_fit(image, images[row], data.shape, source, share);
    append_as(data.shape, image, data.bytes);
    share.relieve(source.path, data);
  }
  return data;
}

}  // namespace drover
