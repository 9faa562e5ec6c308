#include "compiler/tune/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "compiler/backends/cudnn/cudnn_backend.h"
#include "compiler/backends/gpu/cudnn_install.h"
#include "compiler/backends/native/native.h"
#include "compiler/backends/native/native_backend.h"
#include "compiler/ir/node_kinds.h"
#include "compiler/support/child_process.h"
#include "compiler/support/cure.h"
#include "compiler/support/parallel.h"
#include "compiler/support/text.h"
#include "compiler/tune/carry_over.h"
#include "compiler/tune/observe.h"
#include "compiler/tune/precompile.h"
#include "compiler/tune/progress.h"

namespace smelt {
namespace {

/// A record keeps the fastest few of cuDNN's precompiled engines, the fastest few of its runtime-compiled ones, and any
/// slower candidate that needs less of something.
constexpr int kKeptPerKind = 3;
/// cuDNN is not asked for a step that a native kernel runs within this. Its kernels cannot start early, so they seldom
/// win there and then by a fraction of a microsecond, and building them takes most of the time of tuning.
constexpr double kQuickMicroseconds = 6;

bool is_verified(const Measurement& measurement) { return measurement.rejection.empty(); }

/// Infinity where none was timed.
double least_native_time(const std::vector<Measurement>& measurements) {
  double least = HUGE_VAL;
  for (const Measurement& measurement : measurements) {
    if (measurement.candidate.backend == BackendId::Native && is_verified(measurement) && measurement.time_us > 0)
      least = std::min(least, measurement.time_us);
  }
  return least;
}

/// Its libraries are learnt after tuning, so an interrupted run may have left them out.
bool awaits_observation(const Measurement& measurement) {
  return measurement.candidate.backend == BackendId::Cudnn && is_verified(measurement) && measurement.libraries.empty();
}

bool is_worth_keeping(const Measurement& candidate, const std::vector<Measurement>& faster) {
  if (!is_verified(candidate) || candidate.candidate.backend == BackendId::Native) return true;
  int of_its_kind = 0;
  bool has_better_twin = false;
  bool is_dominated = false;
  for (const Measurement& other : faster) {
    if (!is_verified(other) ||
        cudnn::is_runtime_compiled(other.candidate) != cudnn::is_runtime_compiled(candidate.candidate))
      continue;
    ++of_its_kind;
    if (other.workspace_bytes > candidate.workspace_bytes ||
        other.overwritable.size() < candidate.overwritable.size() ||
        (candidate.deterministic && !other.deterministic)) {
      continue;
    }
    is_dominated = true;
    has_better_twin = has_better_twin || other.candidate.engine == candidate.candidate.engine;
  }
  return !is_dominated || (of_its_kind < kKeptPerKind && !has_better_twin);
}

/// Leaves the engines of one set with only the plain kernel to beat.
void force_engines(std::vector<Measurement>& measurements, CudnnSet set) {
  const auto is_forced = [&](const Measurement& m) {
    return m.candidate.backend == BackendId::Cudnn && is_verified(m) &&
           cudnn::is_runtime_compiled(m.candidate) == (set == CudnnSet::Jit);
  };
  if (std::ranges::count(measurements, native::plain_candidate(), &Measurement::candidate) == 0) return;
  std::erase_if(measurements,
                [&](const Measurement& m) { return !is_forced(m) && m.candidate != native::plain_candidate(); });
}

Measurement untimed_guess(const Task& task, const GpuModel& gpu) {
  const std::optional<Candidate> guess = native::guess(task, gpu);
  if (!guess)
    return {.candidate = native::offer(task, gpu).front(), .rejection = "it needs a cluster, and was not timed"};
  return {.candidate = *guess,
          .workspace_bytes = native::generate(task, *guess, gpu).workspace_bytes,
          .overwritable = task.overwritable_inputs()};
}

int64_t bytes_of(const Task& task) {
  int64_t bytes = 0;
  for (size_t operand = 0; operand < task.operands.size(); ++operand) bytes += task.operand_span(operand);
  return bytes;
}

}  // namespace

TuningSession::TuningSession(Target target, Records records, bool locked)
    : target_(std::move(target)), records_(std::move(records)), locked_(locked) {}

RecordKey TuningSession::key_for(const Task& task, BackendId backend) const {
  return {target_.gpu, task.signature(), backend,
          backend == BackendId::Native ? native::source_version(task, target_.model)
                                       : cudnn_version_text(target_.cudnn->version)};
}

const Record* TuningSession::usable_record(const Problem& problem, const RecordKey& key) const {
  const Record* record = records_.find(key);
  if (record == nullptr) return nullptr;
  const int64_t recorded = record->gpu.multiprocessors;
  if (recorded != 0 && recorded != target_.model.multiprocessors) return nullptr;
  const std::vector<int> overwritable = problem.task->overwritable_inputs();
  const std::vector<Candidate> offered =
      key.backend == BackendId::Native ? native::offer(*problem.task, target_.model) : std::vector<Candidate>();
  for (const Measurement& measurement : record->candidates) {
    if (!is_verified(measurement)) continue;
    const Candidate& candidate = measurement.candidate;
    const bool exists = key.backend == BackendId::Native ? std::ranges::count(offered, candidate) > 0
                                                         : cudnn::can_build(*problem.task, candidate);
    if (!exists || candidate.backend != key.backend || !std::ranges::includes(overwritable, measurement.overwritable))
      return nullptr;
    if (awaits_observation(measurement) && !fs::exists(records_.plan_path(key, candidate))) return nullptr;
  }
  const bool needs_kernel = key.backend == BackendId::Native && !problem.task->is_chain();
  return !needs_kernel || std::ranges::any_of(record->candidates, is_verified) ? record : nullptr;
}

fs::path TuningSession::cudnn_directory() const { return target_.cudnn ? target_.cudnn->library_directory : ""; }

Workbench TuningSession::open_workbench(bool with_cudnn) const {
  Workbench bench{open_gpu(target_.model, cudnn_directory())};
  bench.backends[BackendId::Native] = native::make_backend(*bench.device, target_.model);
  if (with_cudnn) bench.backends[BackendId::Cudnn] = cudnn::make_backend(*bench.device, *target_.cudnn);
  return bench;
}

void TuningSession::store(const Task& task, const RecordKey& key, const std::vector<Finding>& findings) {
  std::vector<const Finding*> ranked;
  for (const Finding& finding : findings) ranked.push_back(&finding);
  std::ranges::stable_sort(ranked, {}, [](const Finding* finding) { return finding->measurement.time_us; });
  Record record{target_.model, task.summary()};
  for (const Finding* finding : ranked) {
    const Measurement& measurement = finding->measurement;
    trace(fmt::format("{}: {} {} us {} B {}", task.summary(), measurement.candidate.describe(), measurement.time_us,
                      measurement.workspace_bytes, measurement.rejection));
    if (!is_worth_keeping(measurement, record.candidates)) continue;
    record.candidates.push_back(measurement);
    if (is_verified(measurement) && !finding->plan.empty())
      write_file(records_.plan_path(key, measurement.candidate), finding->plan);
  }
  records_.put(key, std::move(record));
}

std::vector<Measurement> TuningSession::native_measurements(const Problem& problem) const {
  if (problem.keys.empty()) return {};
  const RecordKey& key = problem.keys.back();
  if (const Record* record = usable_record(problem, key)) return record->candidates;
  const Record* stale = records_.find(key) == nullptr ? records_.find_any_version(key) : nullptr;
  return stale != nullptr ? carry_over(*stale, *problem.task, target_.model) : std::vector<Measurement>();
}

bool TuningSession::asks_cudnn(const Task& task, const std::vector<Measurement>& rivals) const {
  return target_.cudnn && (target_.forced != CudnnSet::None || least_native_time(rivals) > kQuickMicroseconds) &&
         cudnn::may_run(task);
}

void TuningSession::tune_missing(const std::vector<Problem>& problems, BackendId backend) {
  if (locked_ || !target_.gpu_present) return;
  const bool is_cudnn = backend == BackendId::Cudnn;
  std::vector<TuningJob> jobs;
  std::vector<RecordKey> keys;
  for (const Problem& problem : problems) {
    const RecordKey& key = problem.keys.front();
    if (key.backend != backend || usable_record(problem, key) != nullptr) continue;
    jobs.push_back({problem.task, backend, least_native_time(native_measurements(problem))});
    keys.push_back(key);
  }
  if (!is_cudnn) precompile(jobs, target_.model, cudnn_directory());
  Progress progress(fmt::format("tuning on {}, {}", target_.gpu, is_cudnn ? "cuDNN's engines" : "native kernels"),
                    jobs.size());
  const auto finished = [&](size_t job, const std::vector<Finding>& findings) {
    store(*jobs[job].task, keys[job], findings);
    records_.save();
    progress.advance();
  };
  tune(jobs, {[&] { return open_workbench(is_cudnn); }, finished});
}

void TuningSession::observe_new_engines(const std::vector<Problem>& problems) {
  const auto each_unobserved = [&](const std::function<void(const Problem&, const RecordKey&, Measurement&)>& visit) {
    for (const Problem& problem : problems) {
      const RecordKey& key = problem.keys.front();
      Record record = *records_.find(key);
      if (std::ranges::none_of(record.candidates, awaits_observation)) continue;
      for (Measurement& measurement : record.candidates) {
        if (awaits_observation(measurement)) visit(problem, key, measurement);
      }
      records_.put(key, std::move(record));
    }
  };
  std::map<std::string, size_t> index_of;
  std::vector<PlanToObserve> subjects;
  each_unobserved([&](const Problem& problem, const RecordKey& key, Measurement& measurement) {
    const size_t index =
        index_of.try_emplace(cudnn::engine_identity(*problem.task, measurement.candidate), subjects.size())
            .first->second;
    subjects.resize(index_of.size());
    if (subjects[index].task != nullptr && bytes_of(*subjects[index].task) <= bytes_of(*problem.task)) return;
    subjects[index] = {problem.task, measurement.candidate, read_file(records_.plan_path(key, measurement.candidate))};
  });
  if (subjects.empty()) return;
  const std::vector<Observation> observations = observe_libraries(subjects, *target_.cudnn);
  each_unobserved([&](const Problem& problem, const RecordKey& /*key*/, Measurement& measurement) {
    const Observation& observation =
        observations[index_of.at(cudnn::engine_identity(*problem.task, measurement.candidate))];
    measurement.libraries = observation.libraries;
    if (!observation.failure.empty()) measurement.rejection = "in a fresh process, this engine " + observation.failure;
  });
  records_.save();
}

void TuningSession::note_outdated(const std::vector<Problem>& problems, const std::vector<const Task*>& tasks) {
  std::optional<bool> is_known_model;
  for (const Problem& problem : problems) {
    if (problem.keys.empty() || records_.find(problem.keys.back()) != nullptr) continue;
    if (!is_known_model)
      is_known_model = was_tuned_by_another_version(records_, target_.gpu, tasks) || was_tuned_earlier_();
    if (*is_known_model || records_.find_any_version(problem.keys.back()) != nullptr)
      outdated_.insert(problem.keys.back().signature);
  }
}

void TuningSession::refuse_misses(const std::vector<Problem>& problems) const {
  std::vector<std::string> misses;
  for (const Problem& problem : problems) {
    for (const RecordKey& key : problem.keys) {
      const Record* record = usable_record(problem, key);
      if (record != nullptr && std::ranges::none_of(record->candidates, awaits_observation)) continue;
      // Another version of cuDNN is the user's change, and not smelt's.
      const bool has_other_cudnn = key.backend == BackendId::Cudnn && records_.find_any_version(key) != nullptr;
      if (outdated_.contains(key.signature) && !has_other_cudnn) continue;
      misses.push_back(fmt::format("  {} ({})", problem.task->summary(),
                                   key.backend == BackendId::Cudnn ? "cuDNN " + key.version : "native"));
    }
  }
  if (misses.empty()) return;
  const Cure unlocked{{{FlagEdit::Kind::Drop, "--locked"}},
                      target_.gpu_present ? "this command tunes them"
                                          : "this command tunes them on that GPU, and here takes untuned kernels"};
  throw Curable(
      InputError("--locked, but {} lacks {} record(s) for {}:\n{}\ncompile without --locked on that GPU to add them",
                 quote(records_.file().string()), misses.size(),
                 target_.gpu.empty() ? fmt::format("sm_{}", target_.model.sm) : target_.gpu, join(misses, "\n")),
      unlocked);
}

std::vector<std::vector<Measurement>> TuningSession::measure(const std::vector<const Task*>& tasks) {
  std::vector<Problem> problems;
  std::vector<size_t> problem_of;
  std::unordered_map<std::string, size_t> by_signature;
  for (const Task* task : tasks) {
    problem_of.push_back(by_signature.try_emplace(task->signature(), problems.size()).first->second);
    if (problem_of.back() == problems.size()) problems.push_back({task});
  }
  const int64_t with_records = target_.gpu.empty() && !locked_ ? 0 : std::ssize(problems);
  parallel_for(with_records, [&](int64_t i) { problems[i].keys = {key_for(*problems[i].task, BackendId::Native)}; });
  tune_missing(problems, BackendId::Native);
  parallel_for(with_records, [&](int64_t i) {
    Problem& problem = problems[i];
    if (asks_cudnn(*problem.task, native_measurements(problem)))
      problem.keys.insert(problem.keys.begin(), key_for(*problem.task, BackendId::Cudnn));
  });
  tune_missing(problems, BackendId::Cudnn);
  note_outdated(problems, tasks);
  if (locked_) {
    refuse_misses(problems);
  } else if (target_.gpu_present) {
    observe_new_engines(problems);
  }

  std::vector<std::vector<Measurement>> known;
  bool lacks_cudnn = false;
  for (const Problem& problem : problems) {
    std::vector<Measurement>& measurements = known.emplace_back();
    if (problem.keys.size() > 1) {
      const Record* record = usable_record(problem, problem.keys.front());
      lacks_cudnn = lacks_cudnn || (record == nullptr && !outdated_.contains(problem.keys.front().signature));
      if (record != nullptr)
        std::ranges::remove_copy_if(record->candidates, std::back_inserter(measurements), awaits_observation);
    }
    const std::vector<Measurement> natives = native_measurements(problem);
    measurements.insert(measurements.end(), natives.begin(), natives.end());
    if (natives.empty()) measurements.push_back(untimed_guess(*problem.task, target_.model));
    if (target_.forced != CudnnSet::None && is_contraction(problem.task->anchor()))
      force_engines(measurements, target_.forced);
  }
  if (lacks_cudnn && !std::exchange(has_reported_cudnn_, true)) {
    report(
        fmt::format("the records lack cuDNN {} for some tasks, which therefore run on native kernels\ncompile on the "
                    "GPU to add them",
                    cudnn_version_text(target_.cudnn->version)));
  }
  std::vector<std::vector<Measurement>> results;
  for (const size_t problem : problem_of) results.push_back(known[problem]);
  return results;
}

std::vector<std::string> TuningSession::plans(const std::vector<std::pair<const Task*, Candidate>>& choices) {
  std::vector<fs::path> paths;
  std::map<fs::path, size_t> absent;
  for (const auto& [task, candidate] : choices) {
    paths.push_back(records_.plan_path(key_for(*task, BackendId::Cudnn), candidate));
    if (!fs::exists(paths.back())) absent.emplace(paths.back(), paths.size() - 1);
  }
  if (!absent.empty() && !target_.gpu_present) {
    std::string list;
    for (const auto& [path, choice] : absent)
      list += fmt::format("  {} for {}\n", path.filename().string(), choices[choice].first->summary());
    throw Curable(EnvironmentError("the plan cache {} lacks {} plan(s), and only an {} can build them:\n{}"
                                   "copy the folder from a machine that has compiled this model, or use --cudnn none",
                                   quote(records_.plan_directory().string()), absent.size(), target_.gpu, list),
                  without_cudnn());
  }
  if (!absent.empty()) {
    ChildProcess child([&](const ChildProcess::Send& /*send*/) {
      static const Workbench* const bench = new Workbench(open_workbench(true));
      const std::vector<std::pair<fs::path, size_t>> work(absent.begin(), absent.end());
      parallel_for(std::ssize(work), [&](int64_t i) {
        const auto& [task, candidate] = choices[work[i].second];
        write_file(work[i].first, bench->backends.at(BackendId::Cudnn)->build(*task, candidate).plan);
      });
    });
    child.receive(std::nullopt);
    if (!child.failure().empty()) throw EnvironmentError("building the recorded cuDNN plans {}", child.failure());
  }
  std::vector<std::string> texts;
  for (const fs::path& path : paths) texts.push_back(read_file(path));
  return texts;
}

}  // namespace smelt
