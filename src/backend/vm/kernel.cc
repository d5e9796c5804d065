#include "backend/vm/kernel.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>

#include "backend/engine/container.h"
#include "backend/vm/vm_paths.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "sys/tree.h"

namespace cordon::backend::vm {
namespace {

constexpr const char* kAdvice = "name a kernel with --backend-option kernel=PATH";

std::string hosts_image() {
  utsname names{};
  uname(&names);
  const std::string in_boot = fmt::format("/boot/vmlinuz-{}", names.release);
  return stamp_of(in_boot).empty() ? fmt::format("/lib/modules/{}/vmlinuz", names.release)
                                   : in_boot;
}

std::string newest_image_in(const std::string& root) {
  std::string newest;
  const Fd boot = try_open(kCurrentDirectory, join(root, "boot"), kOpenDirectory);
  for (const auto& [name, type] : boot ? list_directory(boot) : std::vector<DirectoryEntry>()) {
    if (name.starts_with("vmlinuz") && strverscmp(name.c_str(), newest.c_str()) > 0) newest = name;
  }
  if (newest.empty()) fail("it has no boot/vmlinuz");
  return join(join(root, "boot"), newest);
}

bool is_directory(const std::string& path) {
  return static_cast<bool>(try_open(kCurrentDirectory, path, kOpenDirectory));
}

// Returns the program's output. If it fails, throws with the end of that output.
std::string run_in(const std::string& directory, const Argv& argv) {
  const ProgramResult result =
      run_program({.argv = argv,
                   .environment = with_changes(current_environment(), {"LC_ALL=C"}),
                   .directory = directory,
                   .output = kCaptured,
                   .errors = kCaptured,
                   .stays_attached = true});
  if (result.status != 0) throw Error(error_line(result.output));
  return result.output;
}

void take_package(const std::string& package, const std::string& draft, const plan::Plan& plan) {
  run_in(draft, {need_engine("dpkg-deb", plan), "--extract", package, "tree"});
  pack({"kernel", newest_image_in(join(draft, "tree")), draft});
  remove_tree(kCurrentDirectory, join(draft, "tree"));
}

// Debian only. Ubuntu ships the modules apart from the kernel image, so its users need the `kernel`
// option.
void fetch_package(const std::string& draft, const plan::Plan& plan, const Announce& announce) {
  constexpr std::string_view kLead = "Depends: ";
  const std::string listing =
      run_in("/", {need_engine("apt-cache", plan), "depends", "linux-image-amd64"});
  const size_t at = listing.find(std::string(kLead) + "linux-image-");
  if (at == std::string::npos) fail("apt does not know linux-image-amd64; run apt-get update");
  const std::string name(split(std::string_view(listing).substr(at + kLead.size()), '\n').at(0));
  const std::string directory = join(draft, "download");
  make_directory(kCurrentDirectory, directory, S_IRWXU);
  announce(fmt::format("fetching {}, which is not installed on this machine", name));
  run_in(directory, {need_engine("apt-get", plan), "download", name});
  announce("unpacking the kernel");
  const auto files = list_directory(open_file(kCurrentDirectory, directory, kOpenDirectory));
  if (files.empty()) fail("apt fetched nothing");
  take_package(join(directory, files.front().name), draft, plan);
  remove_tree(kCurrentDirectory, directory);
}

void take_chosen(const std::string& chosen, const std::string& draft, const plan::Plan& plan) {
  if (chosen.ends_with(".deb")) return take_package(chosen, draft, plan);
  pack({"kernel", is_directory(chosen) ? newest_image_in(chosen) : chosen, draft});
}

}  // namespace

std::string kernel_entry_name(const std::string& chosen) {
  std::string image = chosen.empty() ? hosts_image() : chosen;
  try {
    if (is_directory(image)) image = newest_image_in(image);
  } catch (const Error& error) {
    fail("kernel={}: {}", chosen, error.what());
  }
  const std::string stamp = stamp_of(image);
  if (!chosen.empty() && stamp.empty()) fail("kernel={}: {}", chosen, describe_errno(errno));
  constexpr const char* kModuleListVersion = "4";  // of the lists in cordon-vm-pack
  return kKernelPrefix + key_of({std::string(base_name(image)), stamp, kModuleListVersion});
}

void fill_kernel_entry(const std::string& chosen, const std::string& draft, const plan::Plan& plan,
                       const Announce& announce) {
  const std::string image = chosen.empty() ? hosts_image() : chosen;
  try {
    if (access(image.c_str(), R_OK) < 0) fail("{}", describe_errno(errno));
    announce("unpacking the kernel " + image);
    take_chosen(image, draft, plan);
    // A kernel that the user chose may have everything built in; the boot will show whether it
    // does.
    if (chosen.empty() && !is_directory(join(draft, kModulesName))) fail("it has no modules");
    for (const char* name : {kModulesName, kRootModulesName})
      make_directory(kCurrentDirectory, join(draft, name), 0755);
    return;
  } catch (const Error& error) {
    if (!chosen.empty()) fail("kernel={}: {}", chosen, error.what());
    announce(fmt::format("cannot use the host's kernel: {}: {}", image, error.what()));
    for (const char* name : {kModulesName, kRootModulesName, kKernelName})
      remove_tree(kCurrentDirectory, join(draft, name));
  }
  try {
    fetch_package(draft, plan, announce);
  } catch (const Error& error) {
    fail("cannot get the distribution's kernel: {}; or {}", error.what(), kAdvice);
  }
}

void discard_if_without_modules(const Cache::Entry& kernel) {
  if (list_directory(open_file(kernel.lock_fd, kModulesName, kOpenDirectory)).empty())
    Cache::discard(kernel);
}

void pack(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), plan::find_helper("cordon-vm-pack"));
  run_in("/", arguments);
}

}  // namespace cordon::backend::vm
