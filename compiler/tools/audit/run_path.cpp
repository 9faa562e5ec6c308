#include "compiler/tools/audit/run_path.h"

#include <algorithm>
#include <deque>
#include <regex>

#include "compiler/support/error.h"

namespace smelt::audit {
namespace {

bool allocates(const Function& function) {
  static const std::regex kAllocators(
      R"(operator new(\[\])?|__builtin_operator_new|(__builtin_)?(malloc|calloc|realloc|strn?dup))"
      R"(|aligned_alloc|posix_memalign|memalign|valloc|mmap|v?asprintf|dlopen|fopen|pthread_create)"
      R"(|cudaMalloc\w*|cudaHost(Alloc|Register)|cuMem(Host)?Alloc\w*|cuMemCreate)"
      R"(|cu(da)?(Stream|Event|Graph)Create\w*|cu(da)?Graph(Instantiate|Clone)\w*|cu(da)?StreamBeginCapture\w*)"
      R"(|cudnn(Backend)?Create\w*)"
      // The standard library compiles these into itself, so that its headers show no body to follow.
      R"(|std::basic_string::(_M_(create|construct|append|assign|mutate|replace\w*)|reserve|resize))"
      R"(|std::basic_[io]?(string|f)stream::basic_\w+|std::thread::_M_start_thread)");
  return std::regex_match(function.name, kAllocators);
}

bool is_entry_point(const std::string& name, const std::string& model) {
  static const std::regex kSuffix(R"(_(run|enqueue)(_\w+)?)");
  return name.starts_with(model) && std::regex_match(name.substr(model.size()), kSuffix);
}

/// How a function was first reached.
struct Arrival {
  const Function* caller = nullptr;
  Location location;  ///< The last call in the project's own code.
};

}  // namespace

std::vector<Allocation> allocations_on_run_path(const Facts& facts, const std::string& model) {
  std::map<const Function*, Arrival> reached;
  std::deque<const Function*> queue;
  for (const auto& [id, function] : facts.functions) {
    if (function.defined && !function.in_system_header && is_entry_point(function.name, model)) {
      reached[&function] = {};
      queue.push_back(&function);
    }
  }
  if (queue.empty())
    throw InputError("no source defines {}_run\naudit all the sources of the generated project", model);

  std::map<Location, Allocation> found;
  for (; !queue.empty(); queue.pop_front()) {
    const Function& caller = *queue.front();
    if (caller.needs_definition && !caller.defined) {
      throw InputError("no source defines {}, which is on the run path\naudit all the sources of the generated project",
                       caller.name);
    }
    for (const auto& [id, place] : caller.callees) {
      const Function& callee = facts.functions.at(id);
      const Location location = caller.in_system_header ? reached[&caller].location : place;
      if (!allocates(callee)) {
        if (reached.try_emplace(&callee, Arrival{&caller, location}).second) queue.push_back(&callee);
        continue;
      }
      Allocation allocation{{callee.name}, location};
      for (const Function* on_way = &caller; on_way != nullptr; on_way = reached[on_way].caller) {
        const bool is_library_detail = on_way->in_system_header && reached[on_way].caller->in_system_header;
        if (!is_library_detail) allocation.calls.insert(allocation.calls.begin(), on_way->name);
      }
      found.emplace(location, allocation);
    }
  }
  std::vector<Allocation> allocations;
  for (const auto& [location, allocation] : found) allocations.push_back(allocation);
  return allocations;
}

}  // namespace smelt::audit
