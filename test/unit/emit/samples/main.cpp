// emit-sample KIND NAME DIR [sm=N] [cudnn=DIR] [weights=file] [build=yes]: emits one of the hand-made programs.
#include <map>

#include "compiler/emit/emit.h"
#include "compiler/emit/output_folder.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "test/unit/emit/samples/samples.h"

int main(int argc, char** argv) {
  using namespace smelt;
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::map<std::string, std::string> settings{{"sm", "90"}};
  for (size_t at = 3; at < words.size(); ++at) settings[split(words[at], '=').at(0)] = split(words[at], '=').at(1);
  const std::string& name = words.at(1);
  const std::map<std::string, Program> programs{{"native", samples::native(name)},
                                                {"cudnn", samples::with_cudnn(name, settings["cudnn"])},
                                                {"odd", samples::with_odd_names(name)},
                                                {"empty", samples::empty(name)}};
  std::vector<Variant> variants = words.at(0) == "variants"
                                      ? samples::with_variants(name, settings["cudnn"])
                                      : std::vector<Variant>{{.program = programs.at(words.at(0))}};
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
