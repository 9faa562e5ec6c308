#pragma once

#include "compiler/import/import.h"
#include "compiler/plan/options.h"
#include "compiler/tools/common/command_line.h"
#include "compiler/tools/smelt/variant_flags.h"

namespace smelt {

/// MODEL and the flags that compile, verify and inspect share.
struct ModelFlags {
  std::string path;
  ImportOptions import;
  VariantFlags variants;
  CompileOptions compile;  ///< Its name follows MODEL's unless --name is given.
  bool precision_given = false;

  /// MODEL, --shape, --dim and the rest of ImportOptions.
  void declare_import(Flags& flags);
  /// --name, --target, --precision and the rest of CompileOptions.
  void declare_compile(Flags& flags);
};

}  // namespace smelt
