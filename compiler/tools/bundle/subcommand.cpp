#include "compiler/tools/bundle/bundle.h"

#include <fmt/format.h>

#include <memory>

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tools/smelt/subcommand.h"

namespace smelt {
namespace {

int run_bundle(const BundleOptions& options) {
  if (options.forces_batching && !options.for_triton) throw InputError("--force-batching needs --triton");
  if (options.as_libraries && options.for_triton) throw InputError("give either --library or --triton");
  const BundleReport report = make_bundle(options);
  fmt::print("{}: {}, of which {} are weights\n", options.output.string(), format_bytes(report.bytes),
             format_bytes(report.weight_bytes));
  for (const std::string& note : report.notes) fmt::print("{}\n", note);
  return kDone;
}

Action declare_bundle(Flags& flags) {
  const auto options = std::make_shared<BundleOptions>();
  flags.repeated(
      "models", "DIR", [=](const std::string& folder) { options->models.emplace_back(folder); },
      "Folders that smelt compile has built");
  flags.option(
      "-o,--output", "OUT", [=](const std::string& folder) { options->output = folder; }, "The folder to ship");
  flags.flag("--library", options->as_libraries,
             "Ship the shared libraries, headers and Python modules instead of the executables");
  flags.flag("--triton", options->for_triton, "Write a model repository for Triton Inference Server");
  flags.flag("--force-batching", options->forces_batching,
             "With --triton, join requests even where smelt cannot prove that rows are independent");
  flags.repeated(
      "--library-dir", "DIR", [=](const std::string& folder) { options->library_folders.emplace_back(folder); },
      "Look here for NVIDIA's library files, before where they were at tuning");
  flags.require("models");
  flags.require("--output");
  return [options] { return run_bundle(*options); };
}

const Subcommand kBundle({"bundle", "Gather compiled models and just the library files they load", declare_bundle});

}  // namespace
}  // namespace smelt
