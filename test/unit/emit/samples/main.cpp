// emit-sample KIND NAME DIR [sm=N] [cudnn=DIR] [gain=X] [weights=file] [build=yes]: emits a hand-made program.
#include <map>

#include "compiler/emit/emit.h"
#include "compiler/emit/output_folder.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "test/unit/emit/samples/samples.h"

int main(int argc, char** argv) {
  using namespace smelt;
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::map<std::string, std::string> settings{{"sm", "90"}, {"gain", "1"}};
  for (size_t at = 3; at < words.size(); ++at) settings[split(words[at], '=').at(0)] = split(words[at], '=').at(1);
  const std::string& name = words.at(1);
  const std::map<std::string, std::vector<Variant>> kinds{
      {"native", {{.program = samples::native(name)}}},
      {"cudnn", {{.program = samples::with_cudnn(name, settings["cudnn"])}}},
      {"odd", {{.program = samples::with_odd_names(name)}}},
      {"empty", {{.program = samples::empty(name)}}},
      {"variants", samples::with_variants(name, settings["cudnn"])},
      {"state", samples::with_state(name)},
      {"batches", samples::with_batches(name, std::stof(settings["gain"]))}};
  std::vector<Variant> variants = kinds.at(words.at(0));
  for (Variant& variant : variants) {
    variant.program.target = GpuModel::typical(std::stoi(settings["sm"]));
    variant.multiprocessors = 132;
  }
  clean_up_on_signals();
  try {
    emit_project(variants, OutputFolder(words.at(2)),
                 {settings["weights"] == "file" ? WeightStorage::File : WeightStorage::Embedded},
                 settings["build"] == "yes");
    return kDone;
  } catch (const Error& error) {
    report(error.what());
    return error.status();
  }
}
