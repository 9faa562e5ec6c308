#include "compiler/support/notice.h"

#include <mutex>
#include <set>

#include "compiler/support/error.h"

namespace smelt {

void report_once(const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::scoped_lock lock(mutex);
  if (given.insert(message).second) report(message);
}

}  // namespace smelt
