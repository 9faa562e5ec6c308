#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/import/import.h"

namespace smelt {

/// Tensors by the name of the model's input or output.
struct DataSet {
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> outputs;  ///< All of them, or none.
};

/// A value of --input. The name is empty where it was left out.
struct InputFile {
  std::string name;
  fs::path path;
};

// All of these throw InputError, and take extensions in any letter case.

/// A .pb or .npy file. Of a .npz file, the array of that name, or else the only one.
Tensor read_tensor_file(const fs::path& path, const std::string& name);

/// By input. A file without a name is for the input that it is named after, or else for the only one that `options`
/// leave to be fed. A .npz file without a name is read as a data set is.
std::map<std::string, Tensor> read_input_files(const std::vector<InputFile>& files, const ModelDescription& model,
                                               const ImportOptions& options);

/// The test_data_set_N folders within `folder`, in order, or else `folder` itself, which may be a .npz file.
std::vector<fs::path> find_data_sets(const fs::path& folder);

/// Reads input_K and output_K, as .pb or .npy files. Each belongs to the port that its tensor names, or else to the
/// K-th.
/// A .npz file names its arrays after the ports, or in that way, or has them unnamed: the inputs, and then the outputs.
DataSet read_data_set(const fs::path& folder, const ModelDescription& model);

}  // namespace smelt
