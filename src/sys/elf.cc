#include "sys/elf.h"

#include <unistd.h>

#include <climits>
#include <cstring>

namespace cordon {
inline namespace sys {
namespace {

#ifdef __x86_64__
constexpr Elf64_Half kElfMachine = EM_X86_64;
#else
constexpr Elf64_Half kElfMachine = EM_AARCH64;
#endif

bool read_exactly(FdRef file, void* to, size_t size, uint64_t offset) {
  return pread(file.get(), to, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

}  // namespace

std::optional<ElfHeaders> read_elf_headers(FdRef file) {
  ElfHeaders elf;
  const Elf64_Ehdr& head = elf.file;
  if (!read_exactly(file, &elf.file, sizeof head, 0) ||
      std::memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 || head.e_ident[EI_CLASS] != ELFCLASS64 ||
      head.e_machine != kElfMachine || head.e_phentsize != sizeof(Elf64_Phdr))
    return std::nullopt;
  elf.segments.resize(head.e_phnum);
  if (!read_exactly(file, elf.segments.data(), head.e_phnum * sizeof(Elf64_Phdr), head.e_phoff))
    return std::nullopt;
  for (const Elf64_Phdr& segment : elf.segments) {
    if (segment.p_type != PT_INTERP) continue;
    if (segment.p_filesz > PATH_MAX) return std::nullopt;
    std::string path(segment.p_filesz, '\0');
    if (!read_exactly(file, path.data(), path.size(), segment.p_offset)) return std::nullopt;
    elf.loader = path.substr(0, path.find('\0'));
  }
  return elf;
}

}  // namespace sys
}  // namespace cordon
