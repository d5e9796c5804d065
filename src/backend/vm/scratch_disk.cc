#include "backend/vm/scratch_disk.h"

#include <unistd.h>

#include <cstdio>

#include "backend/engine/container.h"
#include "sys/subprocess.h"

namespace cordon::backend::vm {
namespace {

// The features are named, as the host's defaults may be too new for the VM's kernel. The file's
// holes read as zeros, so neither the inode tables nor the journal need to be written.
void format_disk(const std::string& path, const plan::Plan& plan) {
  const std::optional<std::string> program = find_engine("mke2fs", plan.workspace);
  if (!program) fail("mke2fs is missing; install the package e2fsprogs");
  constexpr const char* kFeatures =
      "none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,sparse_super2,"
      "large_file,huge_file,uninit_bg,dir_nlink,extra_isize";
  const ProgramResult result =
      run_program({.argv = {*program, "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256", "-m",
                            "0", "-J", "size=64", "-O", kFeatures, "-E",
                            "nodiscard,lazy_itable_init,lazy_journal_init,root_owner=0:0", path},
                   .output = kCaptured,
                   .errors = kCaptured});
  if (result.status != 0) fail("cannot format the machine's disk: {}", error_line(result.output));
}

}  // namespace

void make_scratch_disk(const plan::Plan& plan) {
  const std::string& path = plan.disk.value().file;
  if (!stat_entry(kCurrentDirectory, path)) {
    const std::string draft = path + ".draft";
    remove_file(kCurrentDirectory, draft);
    const Fd file = open_file(kCurrentDirectory, draft, O_RDWR | O_CREAT | O_EXCL, 0600);
    check(ftruncate(file.get(), kDiskBytes), "make the machine's disk {}", path);
    format_disk(draft, plan);
    check(rename(draft.c_str(), path.c_str()), "keep the machine's disk {}", path);
  }
  if (plan.caller_is_root) set_owner(kCurrentDirectory, path, plan.outside);
}

}  // namespace cordon::backend::vm
