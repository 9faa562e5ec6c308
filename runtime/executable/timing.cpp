#include "runtime/executable/timing.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace smelt::runtime {
namespace {

constexpr size_t kMostRuns = 4000;
constexpr size_t kMostBufferSets = 4;
constexpr size_t kMostRotatedBytes = size_t{1} << 30;
constexpr double kProfileMicroseconds = 2e6;

double percentile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  return samples[static_cast<size_t>(fraction * static_cast<double>(samples.size()))];
}

size_t how_many_fit(double budget, double each, size_t fewest, size_t most) {
  return std::clamp(static_cast<size_t>(budget / std::max(each, 1.0)), fewest, most);
}

}  // namespace

Timer::Timer(const Program& program, Instance& instance, const HostInputs& inputs)
    : program_(program), instance_(instance), inputs_(inputs), variant_(inputs.ports), stream_(create_stream()) {
  run(0);
  instance_.synchronize(stream_.get());
}

void Timer::run(size_t buffer_set) {
  while (buffer_sets_.size() <= buffer_set) {
    buffer_sets_.emplace_back(program_).upload(variant_, inputs_.pointers().data(), stream_.get());
  }
  instance_.run(inputs_.variant, buffer_sets_[buffer_set].buffers(), stream_.get());
}

void Timer::mark() {
  // All at once, since creating events between runs would hold the host back.
  while (events_.size() <= kMostRuns) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), "create an event");
    events_.emplace_back(event);
  }
  check(cudaEventRecord(events_.at(marks_++).get(), stream_.get()), "record an event");
}

std::vector<double> Timer::collect() {
  instance_.synchronize(stream_.get());
  std::vector<double> intervals;
  for (size_t index = 1; index < marks_; ++index) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, events_[index - 1].get(), events_[index].get()), "read an event");
    intervals.push_back(1000.0 * milliseconds);
  }
  marks_ = 0;
  return intervals;
}

std::vector<double> Timer::sample_runs(size_t count, bool rotate) {
  size_t bytes = 1;
  for (const Port& port : variant_.inputs) bytes += port.bytes;
  for (const Port& port : variant_.outputs) bytes += port.bytes;
  const size_t sets = rotate ? std::clamp<size_t>(kMostRotatedBytes / bytes, 1, kMostBufferSets) : 1;
  // These runs are not timed: they give the host its lead.
  for (size_t set = 0; set < std::max<size_t>(sets, 2); ++set) run(set % sets);
  mark();
  for (size_t index = 0; index < count; ++index) {
    run(index % sets);
    mark();
  }
  return collect();
}

RunTimes Timer::time_runs(double seconds, bool rotate) {
  constexpr double kWarmUpShare = 0.2;
  const double estimate = percentile(sample_runs(3, rotate), 0.5);
  sample_runs(how_many_fit(1e6 * seconds * kWarmUpShare, estimate, 1, kMostRuns), rotate);
  const std::vector<double> samples =
      sample_runs(how_many_fit(1e6 * seconds * (1 - kWarmUpShare), estimate, 10, kMostRuns), rotate);
  return {samples.size(), percentile(samples, 0.5), percentile(samples, 0.99)};
}

std::vector<double> Timer::time_steps(double run_us) {
  const size_t steps = variant_.steps.size();
  // A round is a whole run and a prefix, twice over, and a prefix is half a run on average.
  const size_t rounds = how_many_fit(kProfileMicroseconds, 3 * run_us * static_cast<double>(steps), 5, 51);
  std::vector<double> times;
  std::optional<Graph> prefixes[2];
  for (size_t count = 1; count <= steps; ++count) {
    prefixes[0].swap(prefixes[1]);
    prefixes[1].emplace(stream_.get(),
                        [&] { instance_.run(inputs_.variant, buffer_sets_[0].buffers(), stream_.get(), count); });
    // The whole run leaves the caches the same for every prefix, and keeps the host ahead. The two prefixes take turns,
    // since the GPU's clock drifts by more than a step takes.
    for (size_t turn = 0; turn < 2 * rounds; ++turn) {
      run(0);
      mark();
      if (const std::optional<Graph>& prefix = prefixes[turn % 2]) prefix->launch(stream_.get());
      mark();
    }
    const std::vector<double> intervals = collect();
    std::vector<double> samples;
    for (size_t round = 0; round < rounds; ++round) samples.push_back(intervals[4 * round + 2] - intervals[4 * round]);
    times.push_back(percentile(samples, 0.5));
  }
  return times;
}

Rates Timer::measure_rates() {
  constexpr size_t kCopiedBytes = size_t{128} << 20;
  constexpr int kCopies = 7;
  const DeviceMemory memory = allocate(2 * kCopiedBytes, "measuring the memory's rate");
  for (int index = 0; index < kCopies; ++index) {
    copy(memory.get(), memory.get() + kCopiedBytes, kCopiedBytes, stream_.get());
    mark();
  }
  const double copy_us = percentile(collect(), 0.5);
  int device = 0;
  int kilohertz = 0;
  check(cudaGetDevice(&device), "find the current GPU");
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, device), "query the GPU");
  return {2 * kCopiedBytes / std::max(copy_us, 1.0), std::max(1e-3 * count_multiprocessors(device) * kilohertz, 1.0)};
}

double time_bare_context(int device) {
  int ends[2];
  if (pipe(ends) != 0) throw Error(Status::Failure, "cannot create a pipe: %s", std::strerror(errno));
  const pid_t child = fork();
  if (child < 0) throw Error(Status::Failure, "cannot start a process: %s", std::strerror(errno));
  double milliseconds = 0;
  if (child == 0) {
    const Stopwatch stopwatch;
    if (cudaSetDevice(device) == cudaSuccess) milliseconds = stopwatch.milliseconds();
    _exit(write(ends[1], &milliseconds, sizeof milliseconds) < 0 ? 1 : 0);
  }
  close(ends[1]);
  if (read(ends[0], &milliseconds, sizeof milliseconds) != sizeof milliseconds) milliseconds = 0;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return milliseconds;
}

}  // namespace smelt::runtime
