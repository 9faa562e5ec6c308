#include <utility>

#include "runtime/executable/job.h"

namespace smelt::runtime {
namespace {

class FixedJob final : public Job {
 public:
  explicit FixedJob(HostInputs inputs) : inputs_(std::move(inputs)) {}

  const HostInputs& inputs() const override { return inputs_; }

 private:
  HostInputs inputs_;
};

}  // namespace

std::unique_ptr<Job> load_job(const std::vector<std::optional<std::string>>& files, std::optional<int> variant,
                              bool /*is_for_outputs*/) {
  return std::make_unique<FixedJob>(load_inputs(kProgram, files, variant));
}

std::unique_ptr<Instance> create_instance(std::shared_ptr<const Model> model, const InstanceOptions& options) {
  return std::make_unique<Instance>(std::move(model), options);
}

Span<Port> state_ports() { return {}; }

void print_bounds() {}

}  // namespace smelt::runtime
