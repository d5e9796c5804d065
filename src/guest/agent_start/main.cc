// cordon-agent-start: runs one of the host's programs in an image. See protocol/agent_paths.h.
//
// It maps the host's loader and jumps to it, as execve would. With a real execve, /proc/self/exe
// would be the loader, and agents start themselves again by that path.
#include <alloca.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/agent_paths.h"
#include "sys/elf.h"
#include "sys/files.h"
#include "sys/process.h"

// NOLINTBEGIN(performance-no-int-to-ptr, hicpp-no-assembler)
namespace cordon::guest {
namespace {

namespace paths = protocol::agent;

int protection_of(const Elf64_Phdr& segment) {
  return ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
         ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

uintptr_t map_memory(uintptr_t at, size_t size, int protection, int fd = -1, uint64_t offset = 0) {
  const int flags = MAP_PRIVATE | (at != 0 ? MAP_FIXED : 0) | (fd < 0 ? MAP_ANONYMOUS : 0);
  void* mapped =
      mmap(reinterpret_cast<void*>(at), size, protection, flags, fd, static_cast<off_t>(offset));
  if (mapped == MAP_FAILED) fail_errno("map the agent's loader");
  return reinterpret_cast<uintptr_t>(mapped);
}

// Returns the address of the file's first byte.
uintptr_t map_segments(FdRef file, const ElfHeaders& elf) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  const auto round_up = [page](uintptr_t address) { return (address + page - 1) / page * page; };
  uintptr_t size = 0;
  for (const Elf64_Phdr& segment : elf.segments) {
    if (segment.p_type == PT_LOAD) size = std::max(size, segment.p_vaddr + segment.p_memsz);
  }
  const uintptr_t base = map_memory(0, size, PROT_NONE);
  for (const Elf64_Phdr& segment : elf.segments) {
    if (segment.p_type != PT_LOAD) continue;
    const uintptr_t start = base + segment.p_vaddr;
    const uintptr_t lead = start % page;
    map_memory(start - lead, lead + segment.p_filesz, protection_of(segment), file.get(),
               segment.p_offset - lead);
    if (segment.p_memsz == segment.p_filesz) continue;
    const uintptr_t zeros = start + segment.p_filesz;
    std::memset(reinterpret_cast<void*>(zeros), 0, round_up(zeros) - zeros);
    if (const uintptr_t end = start + segment.p_memsz; end > round_up(zeros))
      map_memory(round_up(zeros), end - round_up(zeros), protection_of(segment));
  }
  return base;
}

// The words go on the process's own stack, which is the only one that can grow.
[[noreturn]] void jump(uintptr_t entry, const std::vector<uintptr_t>& words) {
  const size_t size = words.size() * sizeof(uintptr_t);
  void* stack = alloca(size);  // aligned to 16 bytes, as the ABI asks
  std::memcpy(stack, words.data(), size);
#ifdef __x86_64__
  asm volatile("mov %0, %%rsp; xor %%edx, %%edx; jmp *%1" : : "D"(stack), "S"(entry) : "memory");
#else
  asm volatile("mov sp, %0; mov x0, xzr; br %1" : : "r"(stack), "r"(entry) : "x0", "memory");
#endif
  __builtin_unreachable();
}

// `program` is its path on the host.
[[noreturn]] void load_program(std::string_view program, char** argv) {
  const std::string libraries = fmt::format("{}{}", paths::kLibraries, program);
  const std::string loader = join(libraries, paths::kLoaderName);
  Fd file = open_file(kCurrentDirectory, loader, O_RDONLY);
  const std::optional<ElfHeaders> elf = read_elf_headers(file);
  if (!elf || elf->file.e_type != ET_DYN) fail("{} is not a loader", loader);
  const uintptr_t base = map_segments(file, *elf);
  file.close();

  // The option replaces the variable, by which a program may find libraries that it has unpacked.
  const std::string inherited = environment_value("LD_LIBRARY_PATH");
  const std::string search_path = libraries + (inherited.empty() ? "" : ":" + inherited);
  const std::string preload(paths::kPreload);
  const std::string real = fmt::format("{}{}", paths::kReal, program);

  paths::rename_variable(environ, paths::kPreloadVariable, paths::kHeldPreloadVariable);

  // The stack of a new process: argc, argv, the environment and the auxiliary vector.
  std::vector<uintptr_t> words = {0};
  const auto add = [&](const char* text) { words.push_back(reinterpret_cast<uintptr_t>(text)); };
  for (const char* word : std::initializer_list<const char*>{
           loader.c_str(), "--library-path", search_path.c_str(), "--preload", preload.c_str(),
           "--argv0", argv[0], real.c_str()})
    add(word);
  char** next = argv + 1;
  while (*next != nullptr) add(*next++);
  words[0] = words.size() - 1;
  add(*next++);
  while (*next != nullptr) add(*next++);
  add(*next++);
  for (const auto* each = reinterpret_cast<Elf64_auxv_t*>(next);; ++each) {
    uintptr_t value = each->a_un.a_val;  // NOLINT(*-union-access)
    if (each->a_type == AT_PHDR) value = base + elf->file.e_phoff;
    if (each->a_type == AT_PHNUM) value = elf->file.e_phnum;
    if (each->a_type == AT_ENTRY) value = base + elf->file.e_entry;
    words.insert(words.end(), {each->a_type, value});
    if (each->a_type == AT_NULL) jump(base + elf->file.e_entry, words);
  }
}

[[noreturn]] void run_command(std::string_view name, char** argv) {
  const std::string line = read_file(kCurrentDirectory, join(paths::kCommands, name));
  std::vector<std::string> words;
  for (const std::string_view word : split(line, '\0')) words.emplace_back(word);
  const std::string program = words.at(0);
  // An interpreter finds its files by its own name. Any other program keeps the caller's.
  if (words.size() == 1) words[0] = argv[0];
  for (char** next = argv + 1; *next != nullptr; ++next) words.emplace_back(*next);
  execvp(program.c_str(), c_strings(words).data());
  fail_errno("run {}", program);
}

}  // namespace
}  // namespace cordon::guest
// NOLINTEND(performance-no-int-to-ptr, hicpp-no-assembler)

int main(int argc, char** argv) {
  using namespace cordon;
  constexpr int kCannotExecute = 126;
  try {
    const std::string own = read_link(kCurrentDirectory, "/proc/self/exe");
    if (argc == 0 || !is_within(own, protocol::agent::kTop))
      fail("cordon-agent-start is started in a sandbox, not by hand");
    if (!is_within(own, protocol::agent::kRoot)) guest::run_command(base_name(own), argv);
    guest::load_program(std::string_view(own).substr(protocol::agent::kRoot.size()), argv);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "cordon: %s\n", error.what()));
  }
  return kCannotExecute;
}
