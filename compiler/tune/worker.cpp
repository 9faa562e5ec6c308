#include "compiler/tune/worker.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <future>

#include "compiler/backends/native/native.h"
#include "compiler/support/error.h"
#include "compiler/support/parallel.h"
#include "compiler/tune/gpu_lock.h"
#include "compiler/tune/json.h"
#include "compiler/tune/oracle.h"
#include "compiler/tune/trial.h"

namespace smelt {
namespace {

using Kind = WorkerReport::Kind;

/// Jobs go in batches, so that there is enough to build in parallel while little is lost to an interruption.
constexpr size_t kJobsPerBatch = 16;

struct Attempt {
  size_t job = 0;
  Candidate candidate;
  bool wanted = true;  ///< False for a plain kernel that is needed only as the oracle.
  std::optional<Runnable> runnable;
};

class Worker {
 public:
  Worker(const std::vector<TuningJob>& jobs, const std::vector<JobState>& states, const Workbench& bench,
         const ChildProcess::Send& send)
      : jobs_(jobs), states_(states), bench_(bench), send_(send), inspector_(*bench.device) {}

  void run() {
    std::vector<size_t> pending;
    for (size_t job = 0; job < jobs_.size(); ++job) {
      if (!states_[job].finished) pending.push_back(job);
    }
    for (size_t first = 0; first < pending.size(); first += kJobsPerBatch) {
      const std::vector<size_t> batch(pending.begin() + first,
                                      pending.begin() + std::min(first + kJobsPerBatch, pending.size()));
      std::vector<Attempt> attempts = list(batch);
      for_each(attempts, [&](Attempt& attempt) { build(attempt); });
      for (const size_t job : batch) {
        if (!measure(job, attempts)) return;
      }
    }
  }

 private:
  void report(Kind kind, size_t job, Finding finding = {}) const {
    send_(WorkerReport{kind, job, std::move(finding)}.encode());
  }

  bool is_settled(size_t job, const Candidate& candidate) const {
    return std::ranges::any_of(states_[job].findings,
                               [&](const Finding& finding) { return finding.measurement.candidate == candidate; });
  }

  /// On all cores, but for the suspects of an earlier crash.
  void for_each(std::vector<Attempt>& attempts, const std::function<void(Attempt&)>& work) const {
    const auto watched = [&](Attempt& attempt, bool suspects) {
      if ((std::ranges::count(states_[attempt.job].suspects, attempt.candidate) > 0) != suspects) return;
      report(Kind::Started, attempt.job, {{attempt.candidate}});
      work(attempt);
      report(Kind::Stopped, attempt.job, {{attempt.candidate}});
    };
    for (Attempt& attempt : attempts) watched(attempt, true);
    std::async(std::launch::async, [&] {
      setpriority(PRIO_PROCESS, 0, kLowestPriority);  // On Linux this is the thread's, and new threads inherit it.
      parallel_for(std::ssize(attempts), [&](int64_t i) { watched(attempts[i], false); });
    }).get();
  }

  /// For each job its plain kernel, and then the candidates that are still open.
  std::vector<Attempt> list(const std::vector<size_t>& batch) const {
    std::vector<Attempt> listings;
    std::vector<Attempt> attempts;
    const Candidate plain = native::plain_candidate();
    for (const size_t job : batch) {
      const BackendId backend = jobs_[job].backend;
      attempts.push_back(
          {job, plain, backend == BackendId::Native && !jobs_[job].task->is_chain() && !is_settled(job, plain)});
      if (!is_settled(job, listing_of(backend))) listings.push_back({job, listing_of(backend)});
    }
    std::vector<std::vector<Candidate>> offers(listings.size());
    for_each(listings, [&](Attempt& listing) {
      offers[&listing - listings.data()] =
          bench_.backends.at(listing.candidate.backend)->offer(*jobs_[listing.job].task);
    });
    for (size_t i = 0; i < listings.size(); ++i) {
      for (const Candidate& candidate : offers[i]) {
        if (candidate != plain && !is_settled(listings[i].job, candidate))
          attempts.push_back({listings[i].job, candidate});
      }
    }
    return attempts;
  }

  void build(Attempt& attempt) const {
    const Task& task = *jobs_[attempt.job].task;
    try {
      Backend& backend = *bench_.backends.at(attempt.candidate.backend);
      attempt.runnable = attempt.candidate == native::plain_candidate() ? build_oracle(backend, task)
                                                                        : backend.build(task, attempt.candidate);
    } catch (const EnvironmentError& error) {
      if (attempt.candidate == native::plain_candidate()) throw;
      // cuDNN suggests many configurations that it then declines, which is not worth a record.
      const std::string reason = fmt::format("did not build: {}", error.what());
      trace(fmt::format("{}: {} {}", task.summary(), attempt.candidate.describe(), reason));
      if (attempt.candidate.backend == BackendId::Native)
        report(Kind::Found, attempt.job, {{attempt.candidate, reason}});
    }
  }

  /// This and `measure` return whether the device is still of use.
  bool on_device(const Attempt& attempt, const std::function<void()>& work) const {
    report(Kind::Started, attempt.job, {{attempt.candidate}});
    try {
      work();
    } catch (const Trial::DeviceLost& lost) {
      report(Kind::Lost, attempt.job, {{attempt.candidate, lost.reason}});
      return false;
    }
    report(Kind::Stopped, attempt.job, {{attempt.candidate}});
    return true;
  }

  bool measure(size_t job, const std::vector<Attempt>& attempts) {
    report(Kind::Waiting, job);
    const FileLock lock(gpu_lock_path());
    Trial trial(*bench_.device, inspector_, *jobs_[job].task);
    const auto is_ready = [&](const Attempt& attempt) { return attempt.job == job && attempt.runnable; };
    const Attempt& plain = *std::ranges::find_if(attempts, is_ready);
    if (!on_device(plain, [&] { trial.learn_expected(*plain.runnable); })) return false;

    double best_time = jobs_[job].time_to_beat;
    const auto time = [&](const Attempt& attempt) {
      return on_device(attempt, [&] {
        Measurement measurement = trial.measure(*attempt.runnable, best_time);
        measurement.candidate = attempt.candidate;
        if (measurement.rejection.empty()) best_time = std::min(best_time, measurement.time_us);
        report(Kind::Found, job, {std::move(measurement), attempt.runnable->plan});
      });
    };
    for (const Attempt& attempt : attempts) {
      if (is_ready(attempt) && &attempt != &plain && !time(attempt)) return false;
    }
    // Last, since it is often so slow that a rough time will do.
    if (plain.wanted && !time(plain)) return false;
    report(Kind::Finished, job);
    return true;
  }

  const std::vector<TuningJob>& jobs_;
  const std::vector<JobState>& states_;
  const Workbench& bench_;
  const ChildProcess::Send& send_;
  Inspector inspector_;
};

}  // namespace

std::string WorkerReport::encode() const {
  const Json details =
      kind == Kind::Found || kind == Kind::Lost ? Json(finding.measurement) : Json(finding.measurement.candidate);
  return Json{kind, job, details}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n" + finding.plan;
}

WorkerReport WorkerReport::decode(const std::string& message) {
  const size_t end = message.find('\n');
  const Json json = Json::parse(message.substr(0, end));
  WorkerReport report{json[0], json[1], {{json[2].get<Candidate>()}, message.substr(end + 1)}};
  if (report.kind == Kind::Found || report.kind == Kind::Lost) report.finding.measurement = json[2];
  return report;
}

void run_worker(const std::vector<TuningJob>& jobs, const std::vector<JobState>& states, const Workbench& bench,
                const ChildProcess::Send& send) {
  Worker(jobs, states, bench, send).run();
}

}  // namespace smelt
