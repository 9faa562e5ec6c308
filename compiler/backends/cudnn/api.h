#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

#include "compiler/backends/cudnn/op_graph.h"
#include "compiler/backends/gpu/shared_library.h"

namespace smelt::cudnn {

struct Api {
  SharedLibrary library;
  SMELT_ROUTINE(cudnnGetVersion);
  SMELT_ROUTINE(cudnnGetErrorString);
  SMELT_ROUTINE(cudnnGetLastErrorString);
  SMELT_ROUTINE(cudnnCreate);
  SMELT_ROUTINE(cudnnSetStream);
  SMELT_ROUTINE(cudnnBackendCreateDescriptor);
  SMELT_ROUTINE(cudnnBackendDestroyDescriptor);
  SMELT_ROUTINE(cudnnBackendSetAttribute);
  SMELT_ROUTINE(cudnnBackendGetAttribute);
  SMELT_ROUTINE(cudnnBackendFinalize);
  SMELT_ROUTINE(cudnnBackendExecute);

  /// Throws an EnvironmentError with cuDNN's own reason.
  void check(cudnnStatus_t status) const;
};

/// A backend descriptor. Copies share it, and it keeps alive those that it was given.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  Descriptor(const Api& api, cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  Descriptor& set(Name name, Type type, int64_t count, const void* elements);
  template <typename T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Name name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set(Name name, const Dims& values) {
    return set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Descriptor& set(Name name, const Descriptor& part) { return set(name, std::vector{part}); }
  Descriptor& set(Name name, const std::vector<Descriptor>& parts);
  Descriptor& finalize();

  /// At most `most` elements of an attribute.
  template <typename T>
  std::vector<T> read(Name name, Type type, int64_t most) const {
    std::vector<T> elements(most);
    elements.resize(read(name, type, most, elements.data()));
    return elements;
  }
  int64_t read_integer(Name name) const { return read<int64_t>(name, CUDNN_TYPE_INT64, 1).at(0); }
  std::vector<Descriptor> read_descriptors(Name name, cudnnBackendDescriptorType_t type, int64_t most) const;
  std::string read_text(Name name) const;

 private:
  int64_t read(Name name, Type type, int64_t most, void* elements) const;

  const Api* api_;
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

/// The finalised operation graph.
Descriptor make_operation_graph(const Api& api, cudnnHandle_t handle, const OpGraph& graph);

}  // namespace smelt::cudnn
