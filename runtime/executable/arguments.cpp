#include "runtime/executable/arguments.h"

#include <charconv>
#include <cstdio>
#include <cstring>

#include "runtime/error.h"
#include "runtime/executable/port_files.h"

namespace smelt::runtime {
namespace {

/// Both a name and a path may hold "=", so the longest name that fits wins.
void add_input(const std::vector<Port>& ports, size_t input_count, const std::string& text, Arguments& arguments) {
  std::optional<size_t> found;
  size_t path_at = 0;
  for (const auto spelling : {&Port::label, &Port::name}) {
    for (size_t index = 0; index < ports.size(); ++index) {
      const std::string prefix = std::string(ports[index].*spelling) + "=";
      if (prefix.size() <= path_at || text.compare(0, prefix.size(), prefix) != 0) continue;
      found = index;
      path_at = prefix.size();
    }
  }
  if (!found && input_count == 1 && text.find('=') == std::string::npos) found = 0;
  if (!found) {
    std::string labels;
    for (const Port& port : ports) labels += std::string(labels.empty() ? "" : ", ") + port.label;
    throw Error(Status::InvalidArgument, "--input %s names no input of the model\nwrite NAME=FILE; the inputs are: %s",
                text.c_str(), labels.empty() ? "none" : labels.c_str());
  }
  if (arguments.input_files[*found]) {
    throw Error(Status::InvalidArgument, "input \"%s\" is given twice", ports[*found].label);
  }
  arguments.input_files[*found] = text.substr(path_at);
}

int parse_number(const char* flag, const char* subject, const std::string& text) {
  if (text.empty() || text.size() > 4 || text.find_first_not_of("0123456789") != std::string::npos) {
    throw Error(Status::InvalidArgument, "%s takes the number of a %s, not \"%s\"", flag, subject, text.c_str());
  }
  return std::stoi(text);
}

uint64_t parse_seed(const std::string& text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error == std::errc() && end == text.data() + text.size()) return seed;
  throw Error(Status::InvalidArgument, "--seed takes a whole number from 0 to 2^64 - 1, not \"%s\"", text.c_str());
}

void check_combination(const Program& program, const Arguments& arguments) {
  const bool timing = arguments.bench || arguments.profile;
  if (arguments.bench + arguments.profile + arguments.check > 1) {
    throw Error(Status::InvalidArgument, "give only one of --bench, --profile and --check");
  }
  if (arguments.json && !timing) throw Error(Status::InvalidArgument, "--json goes with --bench or --profile");
  if (!timing && !arguments.check && !arguments.output_directory) {
    throw Error(Status::InvalidArgument, "nothing to do\ngive --output-dir, --bench, --profile or --check; see --help");
  }
  for (size_t index = 0; arguments.output_directory && index < program.variants[0].inputs.size(); ++index) {
    if (arguments.input_files[index]) continue;
    const Port& port = program.variants[0].inputs[index];
    throw Error(Status::InvalidArgument, "input \"%s\" (%s) is missing\ngive it with --input %s=FILE.npy", port.label,
                describe(port).c_str(), port.label);
  }
}

}  // namespace

Arguments parse_arguments(const Program& program, const std::vector<std::string>& words, Span<Port> states) {
  const Span<Port> inputs = program.variants[0].inputs;
  std::vector<Port> ports(inputs.begin(), inputs.end());
  ports.insert(ports.end(), states.begin(), states.end());
  Arguments arguments;
  arguments.input_files.resize(ports.size());
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    const std::string flag = word.substr(0, word.find('='));
    const auto value = [&] {
      if (flag.size() < word.size()) return word.substr(flag.size() + 1);
      if (++at == words.size()) throw Error(Status::InvalidArgument, "%s needs a value; see --help", flag.c_str());
      return words[at];
    };
    if (flag == "--input") {
      add_input(ports, inputs.size(), value(), arguments);
    } else if (flag == "--output-dir") {
      arguments.output_directory = value();
    } else if (flag == "--weights") {
      arguments.weights_file = value();
    } else if (flag == "--device") {
      arguments.device = parse_number("--device", "GPU", value());
    } else if (flag == "--variant") {
      arguments.variant = parse_number("--variant", "variant", value());
    } else if (flag == "--seed") {
      arguments.seed = parse_seed(value());
    } else if (word == "--bench") {
      arguments.bench = true;
    } else if (word == "--profile") {
      arguments.profile = true;
    } else if (word == "--check") {
      arguments.check = true;
    } else if (word == "--json") {
      arguments.json = true;
    } else if (word == "--help" || word == "-h") {
      arguments.help = true;
    } else {
      throw Error(Status::InvalidArgument, "unknown argument \"%s\"; see --help", word.c_str());
    }
  }
  if (!arguments.help) check_combination(program, arguments);
  return arguments;
}

void print_usage(const Program& program) {
  std::printf(
      "%s: a model compiled by smelt for sm_%d\n\n"
      "  --input NAME=FILE   an input, as a .npy file; repeat it for each\n"
      "  --output-dir DIR    run once, and write one .npy file per output\n"
      "  --bench             time whole runs, on random data where an input is not given\n"
      "  --profile           time each step within a run\n"
      "  --json              print the times as JSON\n"
      "  --check             run once, and print \"ok\" or the kind of failure\n"
      "  --variant N         use these shapes; by default the inputs' shapes choose\n"
      "  --weights FILE      use this weights file\n"
      "  --device N          use this GPU (default 0)\n",
      program.name, program.sm);
  for (const Variant& variant : program.variants) {
    std::printf("\n");
    if (program.variants.size() > 1) std::printf("variant %td\n", &variant - program.variants.begin());
    for (const Port& port : variant.inputs) std::printf("input   %s: %s\n", port.label, describe(port).c_str());
    for (const Port& port : variant.outputs) std::printf("output  %s: %s\n", port.label, describe(port).c_str());
  }
}

}  // namespace smelt::runtime
