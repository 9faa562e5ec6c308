#include <algorithm>
#include <cstdio>
#include <utility>

#include "runtime/executable/job.h"
#include "runtime/executable/lengths/floats.h"
#include "runtime/lengths/bounded_instance.h"

namespace smelt::runtime {
namespace {

using Files = std::vector<std::optional<std::string>>;

Array read_bounded_array(const Port& port, bool is_state, const std::string& path) {
  Array array = read_array(port, path);
  if (is_state) convert_floats(array, port.type);
  if (array.type == port.type && array.shape.size() == port.shape.size()) return array;
  throw Error(Status::InvalidArgument, "%s \"%s\" takes %s with %zu axes, but %s holds %s %s",
              is_state ? "state" : "input", port.label, traits_of(port.type).name, port.shape.size(), path.c_str(),
              traits_of(array.type).name, shape_text(array.shape.data(), array.shape.size()).c_str());
}

Port in_shape(Port port, const Extents& shape) {
  port.bytes = bytes_in_shape(port, shape.data());
  port.shape = {shape.data(), shape.size()};
  return port;
}

class BoundedJob final : public Job {
 public:
  BoundedJob(const Files& files, std::optional<int> variant, bool is_for_outputs) : solver_(kProgram, kRules) {
    const Span<Port> ports = kProgram.variants[0].inputs;
    std::vector<std::optional<Array>> arrays(files.size());
    std::vector<const int64_t*> shapes(files.size());
    for (size_t index = 0; index < files.size(); ++index) {
      if (!files[index]) continue;
      const bool is_state = index >= ports.size();
      const Port& port = is_state ? kRules.state_ports[index - ports.size()] : ports[index];
      shapes[index] = arrays[index].emplace(read_bounded_array(port, is_state, *files[index])).shape.data();
    }
    const bool is_made_up =
        !is_for_outputs && std::none_of(files.begin(), files.end(), [](const auto& file) { return file.has_value(); });
    const Solver::Open open = is_made_up ? Solver::Open::AlwaysExample : Solver::Open::InputExample;
    if (is_made_up) variant = variant.value_or(0);
    if (variant) solver_.solve(*variant, shapes.data(), open);
    inputs_.variant = variant ? *variant : solver_.choose(shapes.data(), open);
    inputs_.ports = solver_.ports();

    for (size_t index = 0; index < ports.size(); ++index)
      inputs_.bytes.push_back(arrays[index] ? std::move(arrays[index]->bytes)
                                            : random_bytes(inputs_.ports.inputs[index], index));
    for (size_t index = 0; index < kRules.states.size(); ++index) {
      std::optional<Array>& array = arrays[ports.size() + index];
      const Port port = in_shape(kRules.state_ports[index], solver_.state_shape(index));
      state_bytes_.push_back(array        ? std::move(array->bytes)
                             : is_made_up ? random_bytes(port, ports.size() + index)
                                          : std::string(port.bytes, '\0'));
    }
  }

  const HostInputs& inputs() const override { return inputs_; }

  void start(Instance& instance, bool repeats) override {
    auto& bounded = static_cast<BoundedInstance&>(instance);
    if (!state_ && !state_bytes_.empty()) state_ = std::make_shared<State>(bounded.model(), kRules);
    for (size_t index = 0; index < state_bytes_.size(); ++index)
      state_->write(static_cast<int>(index), solver_.state_shape(index).data(), state_bytes_[index].data(), nullptr);
    std::vector<const int64_t*> shapes;
    for (const Port& port : inputs_.ports.inputs) shapes.push_back(port.shape.begin());
    bounded.set_shapes(state_, shapes.data());
    bounded.hold_state(repeats);
    bounded.set_seed(seed_);
  }

  void set_seed(uint64_t seed) override {
    if (!kRules.has_seed) Job::set_seed(seed);
    seed_ = seed;
  }

  Span<Port> outputs(const Instance& instance) const override {
    return static_cast<const BoundedInstance&>(instance).true_ports()->outputs;
  }

  void write_state(const std::string& folder) override {
    for (int index = 0; index < static_cast<int>(kRules.states.size()); ++index) {
      Port port = in_shape(kRules.state_ports[index], state_->shape(index));
      port.label = kRules.states[index].next_label;
      if (port.label == nullptr) continue;
      std::vector<std::string> bytes{std::string(port.bytes, '\0')};
      state_->read(index, bytes[0].data(), nullptr);
      write_outputs(folder, {&port, 1}, bytes);
    }
  }

 private:
  Solver solver_;  ///< Holds the true shapes.
  HostInputs inputs_;
  std::vector<std::string> state_bytes_;
  std::shared_ptr<State> state_;
  uint64_t seed_ = 0;
};

}  // namespace

std::unique_ptr<Job> load_job(const Files& files, std::optional<int> variant, bool is_for_outputs) {
  return std::make_unique<BoundedJob>(files, variant, is_for_outputs);
}

std::unique_ptr<Instance> create_instance(std::shared_ptr<const Model> model, const InstanceOptions& options) {
  return std::make_unique<BoundedInstance>(std::move(model), options, kRules);
}

Span<Port> state_ports() { return kRules.state_ports; }

void print_bounds() {
  std::printf("\n");
  if (kRules.has_seed) std::printf("It draws random numbers: --seed N sets their seed (default 0).\n");
  for (const MeasuredAxis& each : kRules.variants[0].measured_axes)
    std::printf("The data decides axis %zu of %s.\n", each.axis, kProgram.variants[0].outputs[each.output].label);
  for (size_t index = 0; index < kRules.states.size(); ++index) {
    const Port& port = kRules.state_ports[index];
    const char* next = kRules.states[index].next_label;
    std::printf("state   %s: %s%s%s\n", port.label, describe(port).c_str(), next != nullptr ? ", next value " : "",
                next != nullptr ? next : "");
  }
  for (size_t variant = 0; variant < kRules.variants.size(); ++variant) {
    for (const Dimension& dimension : kRules.variants[variant].dimensions) {
      std::printf("bound   %s <= %lld", dimension.name, static_cast<long long>(dimension.bound));
      if (kRules.variants.size() > 1) std::printf(" in variant %zu", variant);
      std::printf("\n");
    }
  }
}

}  // namespace smelt::runtime
