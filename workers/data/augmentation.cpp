#include "drover/workers/data/augmentation.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/error.h"
#include "drover/core/spec.h"
#include "drover/core/text.h"
#include "drover/workers/data/gather_kernel.h"

namespace drover {
namespace {

std::size_t padding_of(const Augmentation& augmentation, const Shape& shape) {
  const std::size_t usual = std::max<std::size_t>(1, std::min(shape.height, shape.width) / 8);
  return augmentation.crop ? augmentation.padding.value_or(usual) : 0;
}

}  // namespace

Augmentation Augmentation::parse(std::string_view text) {
  Augmentation augmentation;
  if (text == "none") return augmentation;
  for (const std::string& item : split(text, ',')) {
    Spec spec(item, ":");
    if (spec.name() == "flip") {
      augmentation.flip = true;
    } else if (spec.name() == "crop") {
      augmentation.crop = true;
      if (item != "crop") augmentation.padding = spec.integer("pad", 1, 4096);
    } else {
      spec.refuse("choose crop, crop:PAD or flip");
    }
    spec.finish();
  }
  return augmentation;
}

void Augmentation::require_fit(const Shape& shape) const {
  if (any() && !shape.is_image) {
    throw InputError(fmt::format("--augment needs images, but a row is {}; leave it out",
                                 counted(static_cast<std::int64_t>(shape.size()), "number")));
  }
  if (crop && padding_of(*this, shape) >= std::min(shape.height, shape.width)) {
    throw InputError(fmt::format(
        "--augment crop:{} could move a {} image out of sight; pad less, or do not crop",
        padding_of(*this, shape), shape.text()));
  }
}

Augmenter::Augmenter(Device& device, const Augmentation& augmentation, const Shape& shape,
                     std::size_t max_rows)
    : device_(device),
      shape_(shape),
      padding_(padding_of(augmentation, shape)),
      flip_(augmentation.flip),
      images_(device, augmentation.any() ? max_rows * shape.size() : 0) {}

Batch Augmenter::apply(Batch batch, std::uint64_t key) const {
  if (images_.span().empty()) return batch;
  const auto n = [](std::size_t size) { return static_cast<int>(size); };
  device_.for_each(
      batch.size() * shape_.height * shape_.channels, shape_.width,
      AugmentKernel{batch.dense.address(), images_.span().address(), key, n(shape_.height),
                    n(shape_.width), n(shape_.channels), n(padding_), flip_});
  batch.dense = images_.span().first(batch.dense.size());
  return batch;
}

}  // namespace drover
