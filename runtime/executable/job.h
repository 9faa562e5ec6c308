// What the executable does differently for a model with bounded dimensions or state. A project has one of the two
// implementations: fixed_job.cpp, or lengths/bounded_job.cpp.
#pragma once

#include "runtime/executable/port_files.h"
#include "runtime/instance.h"

namespace smelt::runtime {

/// The data for a run.
class Job {
 public:
  virtual ~Job() = default;

  virtual const HostInputs& inputs() const = 0;
  /// Makes an instance from `create_instance` ready for it: for one run or, with `repeats`, for many that are alike.
  virtual void start(Instance& /*instance*/, bool /*repeats*/) {}
  virtual void set_seed(uint64_t /*seed*/) {
    throw Error(Status::InvalidArgument, "this model draws no random numbers, so it takes no --seed");
  }
  /// After a run.
  virtual Span<Port> outputs(const Instance& /*instance*/) const { return inputs().ports.outputs; }
  virtual void write_state(const std::string& /*folder*/) {}
};

/// `files` are by input, and then by state tensor. The rest is as for `load_inputs`.
std::unique_ptr<Job> load_job(const std::vector<std::optional<std::string>>& files, std::optional<int> variant,
                              bool is_for_outputs);
std::unique_ptr<Instance> create_instance(std::shared_ptr<const Model> model, const InstanceOptions& options);
Span<Port> state_ports();
/// The end of --help.
void print_bounds();

}  // namespace smelt::runtime
