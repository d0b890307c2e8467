#include "support/vectors.h"

#include "drover/core/error.h"
#include "drover/core/files.h"
#include "drover/core/machine.h"

namespace drover::test {

nlohmann::json load_vectors(const std::string& name) {
  const std::string path =
      environment("DROVER_VECTORS").value_or(DROVER_DEFAULT_VECTORS) + "/" + name;
  const std::optional<std::string> text = read_file(path);
  if (!text) throw Error("cannot read " + path);
  return nlohmann::json::parse(*text);
}

}  // namespace drover::test
