#include "compiler/tools/verify/verify_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/backends/native/host_runner.h"
#include "compiler/compile.h"
#include "compiler/emit/names.h"
#include "compiler/import/io_type.h"
#include "compiler/passes/node_filter.h"
#include "compiler/support/error.h"
#include "compiler/support/formats/npy.h"
#include "compiler/support/text.h"
#include "compiler/tools/verify/cases.h"
#include "compiler/tools/verify/check.h"
#include "compiler/tools/verify/data_set.h"
#include "compiler/tools/verify/onnxruntime.h"
#include "compiler/tools/verify/overflow.h"
#include "compiler/tools/verify/quantised.h"
#include "compiler/tools/verify/true_shapes.h"

namespace smelt {
namespace {

/// The given data in the graph's order, completed by the reference evaluator.
Sample make_sample(const Graph& imported, const Graph& graph, const DataSet& data, uint64_t seed) {
  if (data.inputs.empty() && data.outputs.empty()) return seeded_sample(imported, seed);
  Sample sample;
  for (const Port& port : graph.inputs) {
    if (!data.inputs.contains(port.name)) {
      throw InputError("there is no data for input {}\ngive it with --input NAME=FILE.npy", quote(port.name));
    }
    sample.inputs.push_back(data.inputs.at(port.name));
  }
  if (data.outputs.empty()) {
    sample.outputs = evaluate_in_true_shapes(imported, sample.inputs);
  } else {
    for (const Port& port : graph.outputs) sample.outputs.push_back(data.outputs.at(port.name));
  }
  return sample;
}

/// Float data takes the types that --io-type has given the graph's ports.
void convert_data(DataSet& data, const Graph& graph, const ImportOptions& import) {
  const auto convert = [&](std::map<std::string, Tensor>& tensors, const Port& port) {
    const DType type = graph[port.value].type;
    const auto found = tensors.find(port.name);
    if (type == import.io_type && found != tensors.end() && is_float(found->second.type()))
      found->second = found->second.converted(type);
  };
  for (const Port& port : graph.inputs) convert(data.inputs, port);
  for (const Port& port : graph.outputs) convert(data.outputs, port);
}

void write_outputs(const fs::path& folder, const Graph& graph, const std::vector<Tensor>& outputs) {
  std::vector<std::string> names;
  for (const Port& port : graph.outputs) names.push_back(port.name);
  const std::vector<std::string> labels = file_labels(names);
  for (size_t i = 0; i < outputs.size(); ++i) write_npy(folder / (labels[i] + ".npy"), outputs[i]);
}

/// The data's outputs are those of the whole model, so they serve a cut one only if it has no others.
void drop_outputs_unless_all(DataSet& data, const Graph& graph) {
  const auto is_given = [&](const Port& port) { return data.outputs.contains(port.name); };
  if (!std::ranges::all_of(graph.outputs, is_given)) data.outputs.clear();
}

class Verifier {
 public:
  explicit Verifier(const Case& subject)
      : options_(subject.options), built_(subject.built), program_(subject.program) {}

  bool verify(const DataSet& data) {
    const ImportOptions import = import_options(data);
    if (built_ || (import.bounded.empty() && import.states.empty())) return verify_as(without_lengths(import), data);
    bounded_ = import_model(options_.model, import);
    if (!program_) program_ = compile_graph(*bounded_, options_.compile);
    if (!data.inputs.empty()) return verify_as(without_lengths(import), data);
    bool agrees = true;
    for (const std::map<std::string, Shape>& shapes : shapes_to_check(*program_)) {
      ImportOptions fixed = without_lengths(import);
      std::vector<std::string> titles;
      for (const auto& [name, shape] : shapes) {
        (fixed.formats.contains(name) || fixed.formats.contains("") ? fixed.frame_shapes : fixed.shapes)[name] = shape;
        if (std::ranges::count(titles, format_shape(shape)) == 0) titles.push_back(format_shape(shape));
      }
      fmt::print("with inputs of {}\n", join(titles, ", "));
      agrees = verify_as(fixed, data) && agrees;
    }
    return agrees;
  }

 private:
  /// `import` has fixed shapes.
  bool verify_as(const ImportOptions& import, DataSet data) const {
    const Graph imported = import_model(options_.model, import);
    const Graph graph = without_hidden_ports(imported);
    drop_outputs_unless_all(data, graph);
    convert_data(data, graph, import);
    Sample sample = make_sample(imported, graph, data, options_.seed);
    const bool asks_outside = options_.against == Reference::OnnxRuntime;
    if (asks_outside) sample.outputs = outside_opinion(import, graph, sample.inputs);
    const Precision precision = built_ && !options_.precision_given ? built_->precision : options_.compile.precision;
    Tolerance tolerance{options_.relative_tolerance.value_or(default_tolerance(precision, graph)),
                        options_.absolute_tolerance};
    Verdict verdict = built_ ? check_on_gpu(graph, sample, tolerance)
                             : check_on_cpu(program_ ? *program_ : compile_graph(imported, options_.compile), graph,
                                            sample, tolerance);
    if (!verdict.agrees && !options_.relative_tolerance) allow_for_quantisation(graph, sample, tolerance, verdict);
    if (!verdict.agrees && precision == Precision::FP16)
      verdict.report += advice_on_range(imported, graph, sample, tolerance);
    fmt::print("{}{}: {} against {}, in {} with --rtol {:g}\n", verdict.report, verdict.agrees ? "passed" : "FAILED",
               built_                  ? "the executable"
               : options_.host_kernels ? "the kernels on the CPU"
                                       : "the program on the CPU",
               asks_outside           ? "ONNX Runtime"
               : data.outputs.empty() ? "the unoptimised graph"
                                      : "the data",
               name_of(precision), tolerance.relative);
    if (!options_.output_directory.empty()) write_outputs(options_.output_directory, graph, verdict.outputs);
    return verdict.agrees;
  }

  ImportOptions import_options(const DataSet& data) const {
    ImportOptions import = options_.import;
    import.samples = data.inputs;
    if (!built_) return import;
    if (!import.io_type) import.io_type = built_->io_type;
    import.bounds.insert(built_->bounds.begin(), built_->bounds.end());
    import.random_inputs = import.random_inputs || built_->has_random_inputs;
    if (import.formats.empty()) {
      for (const auto& [name, text] : built_->input_formats) import.formats[name] = parse_input_format(text);
    }
    if (import.outputs.empty() && built_->is_cut) {
      for (const BuiltModel::PortFile& port : built_->outputs) import.outputs.push_back(port.name);
    }
    for (const BuiltModel::PortFile& port : built_->inputs) {
      if (built_->input_formats.contains(port.name)) {
        import.frame_shapes[port.name] = port.shape;
      } else if (data.inputs.empty() && import.dims.empty()) {
        import.shapes.try_emplace(port.name, port.shape);
      }
    }
    return import;
  }

  std::vector<Tensor> outside_opinion(const ImportOptions& import, const Graph& graph,
                                      const std::vector<Tensor>& inputs) const {
    if (!import.formats.empty() || !import.outputs.empty()) {
      throw InputError(
          "ONNX Runtime runs the model as it is saved, so --against goes with neither --input-format nor --outputs");
    }
    std::map<std::string, Tensor> named = import.constants;
    named.insert(import.samples.begin(), import.samples.end());
    for (size_t i = 0; i < inputs.size(); ++i) named[graph.inputs[i].name] = inputs[i];
    if (!import.io_type) return run_onnxruntime(options_.model, named, graph.outputs.size());
    ImportOptions as_saved = options_.import;
    as_saved.io_type.reset();
    restore_declared_types(named, describe_model(options_.model, as_saved).inputs, import);
    std::vector<Tensor> outputs = run_onnxruntime(options_.model, named, graph.outputs.size());
    for (Tensor& output : outputs) {
      if (is_float(output.type())) output = output.converted(*import.io_type);
    }
    return outputs;
  }

  Verdict check_on_gpu(const Graph& graph, const Sample& sample, const Tolerance& tolerance) const {
    Verdict verdict = check_outputs(graph.outputs, run_built_model(*built_, graph, sample.inputs, options_.weights),
                                    sample.outputs, tolerance);
    if (!verdict.agrees) verdict.report += "to look for the first step that departs, verify without --built\n";
    return verdict;
  }

  Verdict check_on_cpu(const Program& program, const Graph& graph, const Sample& sample,
                       const Tolerance& tolerance) const {
    return check_program(program, graph, sample, tolerance,
                         options_.host_kernels ? host_kernel_runner(program) : reference::StepRunner(), options_.seed);
  }

  static void allow_for_quantisation(const Graph& graph, const Sample& sample, Tolerance& tolerance, Verdict& verdict) {
    const double noise = requantisation_noise(graph, sample.inputs, tolerance.relative / 5);
    if (2 * noise <= tolerance.relative) return;
    tolerance.relative = 2 * noise;
    const Verdict second = check_outputs(graph.outputs, verdict.outputs, sample.outputs, tolerance);
    if (second.agrees) verdict = second;
    verdict.report += fmt::format(
        "values that round the other way move this quantised model's outputs by {:.2g}, so twice that is allowed\n",
        noise);
  }

  /// Empty where all tensors are within fp16's range. Without --built, the advice has been tried.
  std::string advice_on_range(const Graph& imported, const Graph& graph, const Sample& sample,
                              const Tolerance& tolerance) const {
    std::vector<std::string> nodes = nodes_beyond_fp16(graph, sample.inputs);
    const NodeFilter kept(options_.compile.keep_fp32, graph);
    std::erase_if(nodes, [&](const std::string& name) { return kept.matches({{.name = name}}); });
    if (nodes.empty()) return "";
    const std::string cause =
        fmt::format("on these inputs, {} node(s) have tensors beyond the range of fp16\n", nodes.size());
    Cure cure{.effect = "this command keeps them in fp32, and passes"};
    add_list(cure.edits, FlagEdit::Kind::Add, "--keep-fp32", nodes);
    if (built_) return cause + "compile with " + shell_command(edit_command({}, cure.edits)) + ", or in bf16\n";

    CompileOptions compile = options_.compile;
    compile.keep_fp32.insert(compile.keep_fp32.end(), nodes.begin(), nodes.end());
    try {
      if (check_on_cpu(compile_graph(bounded_ ? *bounded_ : imported, compile), graph, sample, tolerance).agrees)
        return cause + corrected_command(cure) + "\n";
    } catch (const InputError& error) {
      return cause + "--keep-fp32 for them is refused: " + error.what() + "\n";
    }
    return cause + "--keep-fp32 for them is not enough\n";
  }

  const VerifyOptions& options_;
  const std::optional<BuiltModel>& built_;
  std::optional<Program> program_;
  std::optional<Graph> bounded_;  ///< The model with its bounds and state, where it has those.
};

bool verify_variants(const VerifyOptions& options, const DataSet& data) {
  const std::vector<Case> cases = find_cases(options, data.inputs);
  size_t failures = 0;
  for (const Case& subject : cases) {
    if (!subject.title.empty()) fmt::print("{}\n", subject.title);
    failures += Verifier(subject).verify(data) ? 0 : 1;
  }
  if (cases.size() > 1) fmt::print("{} of {} variants passed\n", cases.size() - failures, cases.size());
  return failures == 0;
}

}  // namespace

bool verify_model(const VerifyOptions& options) {
  if (!options.built.empty() && options.host_kernels) {
    throw InputError("--built runs on the GPU and --host-kernels on the CPU\ngive one of them");
  }
  if (options.built.empty() && !options.weights.empty()) throw InputError("--weights is for the executable of --built");
  if (options.data.empty() && options.input_files.empty()) return verify_variants(options, {});
  ImportOptions whole = options.import;
  whole.outputs.clear();
  const ModelDescription model = describe_model(options.model, whole);
  const DataSet given{read_input_files(options.input_files, model, options.import)};
  if (options.data.empty()) return verify_variants(options, given);

  const std::vector<fs::path> folders = find_data_sets(options.data);
  bool agrees = true;
  for (const fs::path& folder : folders) {
    if (folders.size() > 1) fmt::print("{}\n", folder.filename().string());
    DataSet data = read_data_set(folder, model);
    for (const auto& [name, tensor] : given.inputs) data.inputs[name] = tensor;
    agrees = verify_variants(options, data) && agrees;
  }
  return agrees;
}

}  // namespace smelt
