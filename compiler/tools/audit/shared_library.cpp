#include "compiler/tools/audit/shared_library.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ELF.h>
#include <llvm/Support/MemoryBuffer.h>

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt::audit {
namespace {

using Elf = llvm::object::ELF64LEFile;

class Reader {
 public:
  explicit Reader(const fs::path& path)
      : path_(path),
        bytes_(valid(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path.string(), false, false)))),
        elf_(valid(Elf::create(bytes_->getBuffer()))) {
    if (!elf_.getHeader().checkMagic()) fail("it is not an ELF file");
  }

  SharedLibrary read() {
    for (const Elf::Elf_Shdr& section : valid(elf_.sections())) {
      if (section.sh_type == llvm::ELF::SHT_DYNSYM) read_symbols(section);
      if (section.sh_type == llvm::ELF::SHT_DYNAMIC) read_dynamic(section);
      if (valid(elf_.getSectionName(section)) == ".rodata") read_strings(section);
    }
    return library_;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw EnvironmentError("cannot read the library {}: {}", quote(path_.string()), cause);
  }

  template <typename T>
  T valid(llvm::Expected<T> value) const {
    if (!value) fail(llvm::toString(value.takeError()));
    return std::move(*value);
  }

  void read_symbols(const Elf::Elf_Shdr& section) {
    const llvm::StringRef names = valid(elf_.getLinkAsStrtab(section));
    for (const Elf::Elf_Sym& symbol : valid(elf_.symbols(&section))) {
      const llvm::StringRef name = valid(symbol.getName(names));
      if (symbol.isDefined() && name.starts_with("cudnn")) library_.routines.emplace(name);
    }
  }

  void read_dynamic(const Elf::Elf_Shdr& section) {
    const llvm::StringRef names = valid(elf_.getLinkAsStrtab(section));
    for (const Elf::Elf_Dyn& entry : valid(elf_.dynamicEntries())) {
      const auto text = [&] { return names.substr(entry.getVal()).split('\0').first.str(); };
      if (entry.getTag() == llvm::ELF::DT_NEEDED) library_.needed.push_back(text());
      if (entry.getTag() != llvm::ELF::DT_RUNPATH && entry.getTag() != llvm::ELF::DT_RPATH) continue;
      for (const std::string& folder : split(text(), ':')) {
        library_.run_path.emplace_back(replace_all(folder, "$ORIGIN", path_.parent_path().string()));
      }
    }
  }

  void read_strings(const Elf::Elf_Shdr& section) {
    const llvm::StringRef data = llvm::toStringRef(valid(elf_.getSectionContents(section)));
    for (size_t at = data.find("lib"); at != llvm::StringRef::npos; at = data.find("lib", at + 1)) {
      const llvm::StringRef stem =
          data.substr(at).take_while([](char c) { return llvm::isAlnum(c) || c == '_' || c == '-'; });
      const bool starts_string = at == 0 || !llvm::isPrint(data[at - 1]);
      if (starts_string && data.substr(at + stem.size()).starts_with(".so"))
        library_.mentioned.insert(stem.str() + ".so");
    }
  }

  const fs::path& path_;
  std::unique_ptr<llvm::MemoryBuffer> bytes_;
  Elf elf_;
  SharedLibrary library_;
};

}  // namespace

SharedLibrary read_shared_library(const fs::path& path) { return Reader(path).read(); }

}  // namespace smelt::audit
