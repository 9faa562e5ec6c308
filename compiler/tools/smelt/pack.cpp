#include <fmt/format.h>

#include <memory>

#include "compiler/plan/memory/buffer_table.h"
#include "compiler/support/cure.h"
#include "compiler/support/files.h"
#include "compiler/support/paths.h"
#include "compiler/support/text.h"
#include "compiler/tools/smelt/subcommand.h"

namespace smelt {
namespace {

struct PackOptions {
  std::string input;
  std::string output;
  std::optional<int64_t> capacity;
  int64_t effort = 1;
};

memory::BufferTable read_table(const std::string& path) {
  const std::string bytes = read_file(path);
  try {
    return memory::read_buffer_table(bytes);
  } catch (const InputError& error) {
    throw InputError("{}: {}", quote(path), error.what());
  }
}

[[noreturn]] void refuse(const memory::Packing& best, int64_t capacity, int64_t peak) {
  const std::string way_out = fmt::format("the lowest packing found needs --capacity {}", best.height);
  const Cure cure = Cure::set("--capacity", std::to_string(best.height), "this command takes that packing");
  if (capacity < peak) {
    throw Curable(InputError("no packing fits in {} bytes: {} bytes are live at once\n{}", capacity, peak, way_out),
                  cure);
  }
  if (capacity < best.proven_bound) {
    throw Curable(InputError("no packing fits in {} bytes: the search ruled out every one\n{}", capacity, way_out),
                  cure);
  }
  throw Curable(
      InputError("found no packing within {} bytes, and no proof that there is none\n{}; --effort 10 searches longer",
                 capacity, way_out),
      cure);
}

int run_pack(const PackOptions& options) {
  memory::BufferTable table = read_table(options.input);
  table.problem.capacity = options.capacity;
  table.problem.effort = static_cast<double>(options.effort);
  const int64_t peak = memory::lower_bound(table.problem);
  const memory::Packing packing = memory::pack(table.problem);
  if (options.capacity && packing.height > *options.capacity) refuse(packing, *options.capacity, peak);
  write_file(options.output, memory::format_buffer_table(table, packing));
  fmt::print(is_standard_output(options.output) ? stderr : stdout,
             "packed {} buffers in {} bytes ({}); at most {} bytes are live at once\n", table.rows.size(),
             packing.height, packing.height == packing.proven_bound ? "the least possible" : "not proven the least",
             peak);
  return kDone;
}

Action declare_pack(Flags& flags) {
  const auto options = std::make_shared<PackOptions>();
  flags.option("file", "FILE.csv", options->input, "Buffers, with the columns lower, upper and size");
  flags.option("-o,--output", "OUT.csv", options->output, "The same table with the column offset");
  flags.option(
      "--capacity", "SIZE", [=](const std::string& size) { options->capacity = parse_bytes(size); },
      "Accept any packing within this, and fail without one (default: find the lowest)");
  const auto set_effort = [=](const std::string& effort) {
    options->effort = parse_integer(effort, "--effort");
    if (options->effort < 0) throw InputError("--effort takes 0 or more, not {}", effort);
  };
  flags.option("--effort", "N", set_effort, "Search N times as long; 0 packs greedily (default: 1)");
  flags.require("file");
  flags.require("--output");
  return [options] { return run_pack(*options); };
}

const Subcommand kPack({"pack", "Give offsets to buffers with known lifetimes", declare_pack});

}  // namespace
}  // namespace smelt
