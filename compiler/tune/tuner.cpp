#include "compiler/tune/tuner.h"

#include <algorithm>

#include "compiler/backends/native/native.h"
#include "compiler/ir/custom.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "compiler/tune/worker.h"

namespace smelt {
namespace {

using Kind = WorkerReport::Kind;

class Supervisor {
 public:
  Supervisor(const std::vector<TuningJob>& jobs, const TunerSetup& setup)
      : jobs_(jobs), setup_(setup), states_(jobs.size()) {}

  void run() {
    while (!std::ranges::all_of(states_, &JobState::finished)) {
      ChildProcess child([&](const ChildProcess::Send& send) {
        // Never destroyed: tearing down a broken device may itself crash or hang.
        static const Workbench* const bench = new Workbench(setup_.open());
        run_worker(jobs_, states_, *bench, send);
      });
      in_hand_.clear();
      bool waiting = false;
      while (const auto message = child.receive(waiting ? std::nullopt : std::optional(setup_.patience))) {
        const WorkerReport report = WorkerReport::decode(*message);
        waiting = report.kind == Kind::Waiting;
        take(report);
      }
      if (!child.failure().empty()) assign_blame(child.failure());
    }
  }

 private:
  void take(const WorkerReport& report) {
    const std::pair work(report.job, report.finding.measurement.candidate);
    if (report.kind == Kind::Started) in_hand_.push_back(work);
    if (report.kind == Kind::Stopped) std::erase(in_hand_, work);
    if (report.kind == Kind::Found || report.kind == Kind::Lost) add(report.job, report.finding);
    if (report.kind == Kind::Finished) {
      JobState& state = states_[report.job];
      setup_.finished(report.job, state.findings);
      state = {.finished = true};
    }
  }

  void add(size_t job, const Finding& finding) {
    const Measurement& measurement = finding.measurement;
    if (measurement.candidate == native::plain_candidate() && !measurement.rejection.empty()) {
      if (const Custom* custom = jobs_[job].task->anchor().as<Custom>())
        throw InputError("on the GPU, the plugin for {} {}", quote(custom->kernel->name), measurement.rejection);
      throw EnvironmentError("the plain kernel for {} {}\nnothing can be checked without it",
                             jobs_[job].task->summary(), measurement.rejection);
    }
    states_[job].findings.push_back(finding);
  }

  void assign_blame(const std::string& failure) {
    if (in_hand_.empty()) throw EnvironmentError("the tuning process {} while no candidate was in hand", failure);
    for (const auto& [job, candidate] : in_hand_) {
      if (in_hand_.size() == 1) {
        add(job, {{candidate, failure}});
      } else {
        states_[job].suspects.push_back(candidate);
      }
    }
  }

  const std::vector<TuningJob>& jobs_;
  const TunerSetup& setup_;
  std::vector<JobState> states_;
  std::vector<std::pair<size_t, Candidate>> in_hand_;
};

}  // namespace

void tune(const std::vector<TuningJob>& jobs, const TunerSetup& setup) { Supervisor(jobs, setup).run(); }

}  // namespace smelt
