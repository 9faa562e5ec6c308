#pragma once

#include "compiler/support/files.h"

namespace smelt {

/// Where a chain of symbolic links ends, whether or not anything is there. A link in /proc, as /dev/stderr and
/// /dev/fd/3 lead to, stands for an open file and not for a path, so it is not followed.
fs::path follow_links(fs::path path);

/// Whether a relative path cannot lead out of its folder.
bool stays_inside(const fs::path& path);

/// Whether a path means nothing to a shell, to make or to CMake, so that nvcc and its like can be given it.
bool is_plain_path(const fs::path& path);

/// $TMPDIR where that is plain, else /tmp.
fs::path plain_temporary_directory();

/// As with /dev/stdout. What a program says about such an output belongs on standard error.
bool is_standard_output(const fs::path& path);

/// Removes the partial files of `write_file` whose writers were killed.
void remove_abandoned_partials(const fs::path& folder);

}  // namespace smelt
