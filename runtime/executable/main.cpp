#include <algorithm>
#include <cstdio>

#include "runtime/executable/arguments.h"
#include "runtime/executable/job.h"
#include "runtime/executable/timing.h"

namespace smelt::runtime {
namespace {

constexpr int kInputRefused = 2;
constexpr int kBadEnvironment = 3;

bool is_about_input(Status status) {
  return status == Status::InvalidArgument || status == Status::IndexOutOfRange || status == Status::PastBound;
}

std::string json_string(const std::string& text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return result + '"';
}

void run_once(Instance& instance, Job& job, const std::string& folder) {
  const HostInputs& inputs = job.inputs();
  const Variant& variant = inputs.ports;
  job.start(instance, false);
  std::vector<std::string> outputs;
  std::vector<void*> pointers;
  for (const Port& port : variant.outputs) outputs.emplace_back(port.bytes, '\0');
  for (std::string& output : outputs) pointers.push_back(output.data());
  instance.run_host(inputs.variant, {inputs.pointers().data(), pointers.data()}, create_stream().get());
  create_folder(folder);
  const Span<Port> ports = job.outputs(instance);
  for (size_t index = 0; index < ports.size(); ++index) outputs[index].resize(ports[index].bytes);
  write_outputs(folder, ports, outputs);
  job.write_state(folder);
}

/// Runs every variant, unless the arguments pick one: each may have kernels and libraries of its own.
void check_runs(Instance& instance, Job& chosen, const Arguments& arguments) {
  const Stream stream = create_stream();
  const PortBuffers device(kProgram);
  const auto run = [&](Job& job) {
    const HostInputs& inputs = job.inputs();
    job.start(instance, true);
    device.upload(inputs.ports, inputs.pointers().data(), stream.get());
    instance.run(inputs.variant, device.buffers(), stream.get());
    try {
      instance.synchronize(stream.get());
    } catch (const Error& error) {
      // That the model does not take random data says nothing about this machine.
      if (!is_about_input(error.status())) throw;
    }
  };
  run(chosen);
  const auto& files = arguments.input_files;
  const bool is_picked =
      arguments.variant || std::any_of(files.begin(), files.end(), [](const auto& file) { return file.has_value(); });
  for (size_t variant = 1; !is_picked && variant < kProgram.variants.size(); ++variant)
    run(*load_job(files, static_cast<int>(variant), false));
  std::printf("%s\n", name_of(Status::Ok));
  std::fflush(stdout);  // Before the teardown, for those who time the start-up.
}

void bench(Timer& timer, double startup_ms, double context_ms, bool json) {
  const RunTimes times = timer.time_runs(0.8, true);
  const RunTimes fixed = timer.time_runs(0.2, false);
  if (json) {
    std::printf(
        "{\"median_us\": %.3f, \"p99_us\": %.3f, \"startup_ms\": %.1f, \"context_ms\": %.1f, \"runs\": %zu, "
        "\"fixed_buffers_median_us\": %.3f}\n",
        times.median_us, times.p99_us, startup_ms, context_ms, times.runs, fixed.median_us);
  } else {
    std::printf(
        "median %.1f us, p99 %.1f us over %zu runs (%.1f us on fixed buffers); "
        "start-up %.0f ms, against %.0f ms for a CUDA context alone\n",
        times.median_us, times.p99_us, times.runs, fixed.median_us, startup_ms, context_ms);
  }
}

void profile(Timer& timer, Span<Step> steps, bool json) {
  const double run_us = timer.time_runs(0.2, false).median_us;
  const std::vector<double> times = timer.time_steps(run_us);
  const Rates rates = timer.measure_rates();
  double floor_us = 0;
  for (const Step& step : steps) floor_us += rates.floor_us(step);
  if (json) {
    std::printf("{\"median_us\": %.3f, \"floor_us\": %.3f, \"steps\": [", run_us, floor_us);
    for (size_t index = 0; index < steps.size(); ++index) {
      std::printf("%s\n  {\"index\": %zu, \"time_us\": %.3f, \"summary\": %s, \"engine\": %s, \"floor_us\": %.3f}",
                  index > 0 ? "," : "", index, times[index], json_string(steps[index].summary).c_str(),
                  json_string(steps[index].engine).c_str(), rates.floor_us(steps[index]));
    }
    std::printf("\n]}\n");
  } else {
    std::printf("step        us     floor\n");
    for (size_t index = 0; index < steps.size(); ++index) {
      std::printf("%4zu %9.1f %9.1f  %s  [%s]\n", index, times[index], rates.floor_us(steps[index]),
                  steps[index].summary, steps[index].engine);
    }
    std::printf(" run %9.1f %9.1f\n", run_us, floor_us);
  }
}

void execute(const Arguments& arguments) {
  const std::unique_ptr<Job> job =
      load_job(arguments.input_files, arguments.variant, arguments.output_directory.has_value());
  const HostInputs& inputs = job->inputs();
  if (arguments.seed) job->set_seed(*arguments.seed);

  const double context_ms = arguments.bench ? time_bare_context(arguments.device) : 0;
  const Stopwatch startup;
  if (arguments.device != 0) {  // For the whole process, so that no context is ever created on GPU 0.
    check_driver();
    check(cudaSetDevice(choose_device(arguments.device, kProgram.sm, kProgram.cudnn != nullptr)), "use the GPU");
  }
  ModelOptions options;
  options.owns_process = true;
  if (arguments.weights_file) options.weights.path = arguments.weights_file->c_str();
  const auto model = std::make_shared<const Model>(kProgram, options);
  const std::unique_ptr<Instance> instance =
      create_instance(model, {nullptr, 0, arguments.output_directory.has_value()});

  if (arguments.bench || arguments.profile) {
    if (kProgram.variants.size() > 1)
      std::fprintf(stderr, "%s: timing variant %d of %zu\n", kProgram.name, inputs.variant, kProgram.variants.size());
    job->start(*instance, true);
    Timer timer(kProgram, *instance, inputs);
    if (arguments.bench) bench(timer, startup.milliseconds(), context_ms, arguments.json);
    if (arguments.profile) profile(timer, kProgram.variants[inputs.variant].steps, arguments.json);
  }
  if (arguments.check) check_runs(*instance, *job, arguments);
  if (arguments.output_directory) run_once(*instance, *job, *arguments.output_directory);
}

/// Indents the message's later lines to match its first.
void report(const Error& error) {
  const std::string prefix = std::string(kProgram.name) + ": ";
  std::string text = prefix;
  for (const char* c = error.what(); *c != '\0'; ++c) {
    text += *c;
    if (*c == '\n') text.append(prefix.size(), ' ');
  }
  std::fprintf(stderr, "%s\n", text.c_str());
}

}  // namespace

int run_executable(int argc, char** argv) {
  Arguments arguments;
  try {
    arguments = parse_arguments(kProgram, {argv + 1, argv + argc}, state_ports());
    if (arguments.help) {
      print_usage(kProgram);
      print_bounds();
    } else {
      execute(arguments);
    }
    if (std::fflush(stdout) != 0) throw Error(Status::Failure, "cannot write to standard output");
    return 0;
  } catch (...) {
    const Error error = current_error();
    report(error);
    if (arguments.check) std::printf("%s\n", name_of(error.status()));
    const bool refused =
        is_about_input(error.status()) || (error.status() == Status::BadWeights && arguments.weights_file);
    return refused ? kInputRefused : kBadEnvironment;
  }
}

}  // namespace smelt::runtime

int main(int argc, char** argv) { return smelt::runtime::run_executable(argc, argv); }
