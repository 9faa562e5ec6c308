#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "runtime/executable/port_files.h"
#include "runtime/instance.h"

namespace smelt::runtime {

class Stopwatch {
 public:
  double milliseconds() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The milliseconds that a child process takes to create a CUDA context and nothing else, or 0 where it cannot. Call it
/// before this process has used CUDA.
double time_bare_context(int device);

struct RunTimes {
  size_t runs = 0;
  double median_us = 0;
  double p99_us = 0;
};

/// What a GPU does in a microsecond.
struct Rates {
  double bytes = 1;   ///< Read and written by a large copy.
  double cycles = 1;  ///< Of all multiprocessors together, at their highest clock.

  double floor_us(const Step& step) const { return std::max(step.bytes / bytes, step.cycles / cycles); }
};

/// Times an instance on the device's clock, with inputs and outputs that stay on the device.
class Timer {
 public:
  /// Uploads the inputs and completes one run.
  Timer(const Program& program, Instance& instance, const HostInputs& inputs);

  /// Back-to-back runs for about `seconds`, with an event between each two and the host running ahead. With `rotate`,
  /// each run has other buffers than the one before, as in a real pipeline.
  RunTimes time_runs(double seconds, bool rotate);

  /// For each step, how much longer the graph of the steps up to it takes than the graph without it. Events between
  /// the steps would cost more than a small step does.
  std::vector<double> time_steps(double run_us);

  Rates measure_rates();

 private:
  void run(size_t buffer_set);
  /// Records the next event.
  void mark();
  /// Waits, and gives the microseconds between each two marks since the last call.
  std::vector<double> collect();
  std::vector<double> sample_runs(size_t count, bool rotate);

  const Program& program_;
  Instance& instance_;
  const HostInputs& inputs_;
  const Variant& variant_;
  Stream stream_;
  std::vector<PortBuffers> buffer_sets_;
  std::vector<Event> events_;
  size_t marks_ = 0;
};

}  // namespace smelt::runtime
