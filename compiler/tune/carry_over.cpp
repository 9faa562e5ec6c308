#include "compiler/tune/carry_over.h"

#include <algorithm>
#include <set>

#include "compiler/backends/native/native.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

/// The text between `open` and the next `close`, or "".
std::string between(const std::string& text, std::string_view open, std::string_view close) {
  const size_t start = text.find(open);
  if (start == std::string::npos) return "";
  const size_t first = start + open.size();
  return text.substr(first, text.find_first_of(close, first) - first);
}

/// Nodes, in as few terms as every version of smelt agrees on.
struct Outline {
  std::set<std::string> layers;  ///< Convs and MatMuls, by the shapes of their results and weights.
  std::set<std::string> typed_layers;
  std::set<std::string> typed_nodes;  ///< All, by the types and shapes of their results.

  /// Reads the lines of a Task::signature, such as `%3: f16[1,8,4,4] strides=[...] = conv(%0, %1, %2) window=...`.
  void add(const std::string& signature) {
    const std::string arithmetic = signature.ends_with(" tf32") ? " tf32 " : " ";
    std::map<std::string, std::string> shapes;
    for (const std::string& line : split(signature, '\n')) {
      const std::string shape = between(line, "[", "]");
      shapes.try_emplace(between(line, "%", ":"), shape);
      const std::string operation = between(line, " = ", "( ");
      if (operation.empty()) continue;
      const std::string type = between(line, ": ", "[") + arithmetic;
      typed_nodes.insert(type + operation + shape);
      if (operation != "conv" && operation != "matmul") continue;
      const std::string layer = operation + shape + " by " + shapes[between(line, ", %", ",)")];
      layers.insert(layer);
      typed_layers.insert(type + layer);
    }
  }
};

bool is_of_another_version(const RecordKey& key, const std::string& gpu) {
  return key.gpu == gpu && key.backend == BackendId::Native && !key.version.starts_with(native::edition());
}

bool has_half_of(const std::set<std::string>& known, const std::set<std::string>& wanted) {
  return 2 * std::ranges::count_if(wanted, [&](const std::string& each) { return known.contains(each); }) >=
         std::ssize(wanted);
}

}  // namespace

std::vector<Measurement> carry_over(const Record& stale, const Task& task, const GpuModel& gpu) {
  const std::vector<Candidate> offered = native::offer(task, gpu);
  const std::vector<int> overwritable = task.overwritable_inputs();
  std::vector<Measurement> carried;
  for (Measurement measurement : stale.candidates) {
    if (std::ranges::count(offered, measurement.candidate) == 0) continue;
    measurement.workspace_bytes = native::generate(task, measurement.candidate, gpu).workspace_bytes;
    std::erase_if(measurement.overwritable, [&](int input) { return std::ranges::count(overwritable, input) == 0; });
    carried.push_back(std::move(measurement));
  }
  return std::ranges::count(carried, "", &Measurement::rejection) > 0 ? carried : std::vector<Measurement>();
}

bool has_another_version(const Records& records, const std::string& gpu) {
  return std::ranges::any_of(records.all(), [&](const auto& entry) { return is_of_another_version(entry.first, gpu); });
}

bool was_tuned_by_another_version(const Records& records, const std::string& gpu,
                                  const std::vector<const Task*>& tasks) {
  Outline known;
  for (const auto& [key, record] : records.all()) {
    if (is_of_another_version(key, gpu)) known.add(key.signature);
  }
  Outline wanted;
  for (const Task* task : tasks) wanted.add(task->signature());
  if (wanted.layers.empty()) return has_half_of(known.typed_nodes, wanted.typed_nodes);
  return std::ranges::includes(known.layers, wanted.layers) && has_half_of(known.typed_layers, wanted.typed_layers);
}

}  // namespace smelt
