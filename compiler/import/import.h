#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/import/input_format.h"
#include "compiler/ir/graph.h"
#include "compiler/support/cure.h"
#include "compiler/support/files.h"

namespace smelt {

struct ImportOptions {
  std::map<std::string, Shape> shapes;  ///< --shape, by input name; "" stands for the only input.
  std::map<std::string, int64_t> dims;  ///< --dim, by the name of an open dimension.
  std::set<std::string> bounded;        ///< Those of `dims` that are bounds, as in --dim 'seq<=512'.
  /// --state: patterns for an input and for the output that is its next value.
  std::vector<std::pair<std::string, std::string>> states;
  std::map<std::string, int64_t> bounds;  ///< --bound: the most that a data-dependent axis of a tensor may hold.
  std::vector<fs::path> plugins;          ///< --plugin.
  bool random_inputs = false;             ///< --random-inputs: the results of random operators are inputs.
  /// Whether a small input that decides a size or a branch must be a constant. See `attempt_import`.
  bool fixes_settings = false;
  std::map<std::string, Tensor> constants;  ///< --const: these inputs become constants.
  /// Those of `constants` that were typed as one number, which is to fill the input, in the input's own type.
  std::set<std::string> numbers;
  /// Data that some inputs are known to get. It fixes their open dimensions, and an input whose value turns out to
  /// decide a shape or an attribute becomes a constant.
  std::map<std::string, Tensor> samples;
  std::set<std::string> trainable;  ///< --trainable: these initialisers are weights, even if they are one number.
  /// --input-format, by input name; "" stands for the only input. The sample of such an input is a frame.
  std::map<std::string, InputFormat> formats;
  std::map<std::string, Shape> frame_shapes;  ///< Known shapes of frames, which fix open dimensions as samples do.
  std::vector<std::string> outputs;           ///< --outputs: each is a tensor's name, or several joined by commas.
  bool separates_vectors = false;  ///< Whether each reader of a trained vector gets an initialiser of its own.
  std::optional<DType> io_type;    ///< --io-type. Samples may then have any float type.
};

/// Reads a .onnx or .onnxtxt file into a pruned graph, in which values carry their ONNX names.
/// Throws an InputError that lists all that is wrong with the model, and is Curable where flags would settle it.
/// `literals` gets the initialisers that are one float and may end up in the code, by name, with their values as text.
Graph import_model(const fs::path& path, const ImportOptions& options = {},
                   std::map<std::string, std::string>* literals = nullptr);

/// Reads one serialised TensorProto, as in ONNX's test_data_set folders. `name` gets the tensor's own name, which may
/// be empty. Throws InputError.
Tensor read_tensor_proto(const fs::path& path, std::string* name = nullptr);

/// An input or output as the model declares it.
struct DeclaredPort {
  struct Dimension {
    std::optional<int64_t> extent;  ///< Nothing where the dimension is open.
    std::string name;               ///< Of an open dimension; may be empty.
  };

  std::string name;
  std::optional<DType> type;                    ///< Nothing for a type that smelt lacks.
  std::string type_name;                        ///< "f32", but also "string", "sequence" and so on.
  std::optional<std::vector<Dimension>> shape;  ///< Nothing where not even the rank is declared.
  /// Of 4-bit integers. `type` and `shape` are then those of their bytes, I8 or U8 by the sign, with two to each.
  std::optional<Shape> four_bit_shape;

  /// "batch x 3 x ? x 640", "scalar" or "unknown shape".
  std::string shape_text() const;
};

struct UnsupportedNode {
  Origin node;
  std::string reason;           ///< Its first line is the cause; any others give the way out.
  std::vector<FlagEdit> edits;  ///< Flags that may settle it, once the user has supplied the files that they name.
};

/// A message for each operator and reason, which names the first of its nodes and counts the others.
std::vector<std::string> group_refusals(const std::vector<UnsupportedNode>& nodes);

struct ModelDescription {
  std::vector<DeclaredPort> inputs;  ///< In declared order, without those that have an initialiser.
  std::vector<DeclaredPort> outputs;
  std::map<std::string, int64_t> opsets;           ///< By domain; the default one is "ai.onnx".
  std::map<std::string, int64_t> operator_counts;  ///< Over the graph and its subgraphs.
  /// Behind an open dimension or an unsupported node, only what does not depend on shapes can be found.
  std::vector<UnsupportedNode> unsupported;
  std::vector<std::string> problems;  ///< What else import_model would refuse: open dimensions, missing data.
  Cure cure;                          ///< Has no edits unless flags would settle all of those.
};

/// Throws InputError only where the file is no well-formed ONNX model. Reads no large external weights.
ModelDescription describe_model(const fs::path& path, const ImportOptions& options = {});

/// The text of docs/operators.md, from the importer's table.
std::string operators_page();

}  // namespace smelt
