#include "compiler/support/formats/npz.h"

#include <miniz.h>

#include <memory>

#include "compiler/support/error.h"
#include "compiler/support/formats/npy.h"
#include "compiler/support/text.h"

namespace smelt {

std::map<std::string, Tensor> read_npz(const fs::path& path) {
  const std::string bytes = read_file(path);
  mz_zip_archive archive{};
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    throw InputError("{} is no whole .npz file: {}\nwrite it with numpy.savez", quote(path.string()),
                     mz_zip_get_error_string(mz_zip_get_last_error(&archive)));
  };
  check(mz_zip_reader_init_mem(&archive, bytes.data(), bytes.size(), 0) != 0);
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&archive, mz_zip_reader_end);

  std::map<std::string, Tensor> arrays;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&archive); ++index) {
    mz_zip_archive_file_stat entry{};
    check(mz_zip_reader_file_stat(&archive, index, &entry) != 0);
    size_t size = 0;
    const std::unique_ptr<void, decltype(&mz_free)> contents(mz_zip_reader_extract_to_heap(&archive, index, &size, 0),
                                                             mz_free);
    check(contents != nullptr);
    std::string name = entry.m_filename;
    if (name.ends_with(".npy")) name.erase(name.rfind('.'));
    arrays[name] =
        parse_npy({static_cast<const char*>(contents.get()), size}, quote(name) + " in " + quote(path.string()));
  }
  return arrays;
}

}  // namespace smelt
