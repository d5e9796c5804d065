// Reads the headers of an ELF file for this machine.
#pragma once

#include <elf.h>

#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

struct ElfHeaders {
  Elf64_Ehdr file{};
  std::vector<Elf64_Phdr> segments;
  std::string loader;  // empty for a static program, and for most libraries
};

// Empty for any other file.
std::optional<ElfHeaders> read_elf_headers(FdRef file);

}  // namespace sys
}  // namespace cordon
