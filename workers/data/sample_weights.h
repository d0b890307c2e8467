#pragma once

#include <string>
#include <vector>

namespace drover {

struct Share;

/// The weights of one file's rows, from an array of their own.
class SampleWeights {
 public:
  /// Refuses any that is no weight. `data` names the file of rows.
  SampleWeights(std::string name, std::vector<double> values, std::string data);

  float of(std::size_t row);
  /// Refuses weights that are left over, once a share has asked for all of its own.
  void finish(const Share& share) const;

 private:
  [[noreturn]] void refuse_count(const char* comparison) const;

  std::string name_, data_;
  std::vector<double> values_;
  std::size_t reached_ = 0;
};

}  // namespace drover
