#pragma once

#include "compiler/import/import.h"
#include "compiler/ir/variant_graph.h"

namespace smelt {

/// `options` with a variant's dimensions among its own.
ImportOptions with_dims(ImportOptions options, const DimValues& dims);

/// As `import_model`, once for each of `variants`. The graphs share the memory of their equal constants.
/// Throws InputError where they differ in the types of their inputs or outputs.
std::vector<VariantGraph> import_variants(const fs::path& path, const ImportOptions& options,
                                          const std::vector<DimValues>& variants,
                                          std::map<std::string, std::string>* literals = nullptr);

/// As `describe_model`, with all that keeps any of the variants from compiling.
ModelDescription describe_variants(const fs::path& path, const ImportOptions& options,
                                   const std::vector<DimValues>& variants);

}  // namespace smelt
