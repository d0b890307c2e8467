#include "drover/jobs/cli/agreement.h"

#include "drover/jobs/runtime/shared_flags.h"

namespace drover {

std::variant<JobConfig, Error> agree_on_config(const mpi::Communicator& ranks, const Flags& flags,
                                               const std::function<Settings()>& read) {
  constexpr char kAgreed = '+';
  std::string news;
  try {
    if (ranks.rank() == 0) news = kAgreed + pack_settings(read());
  } catch (...) {
    news = std::string("-") + to_error(std::current_exception(), "reading the flags").what();
  }
  news = ranks.broadcast(news);
  if (news.front() != kAgreed) return InputError(news.substr(1));
  return job_config(flags, unpack_settings(news.substr(1)));
}

}  // namespace drover
