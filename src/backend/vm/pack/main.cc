// cordon-vm-pack: the steps of preparing a VM that need libarchive.
//   kernel IMAGE OUT           the kernel, unpacked, and the modules that the machine needs
//   initramfs OUT NAME PATH... an archive of these files and directories
#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>

#include "backend/vm/pack/root_modules.h"
#include "backend/vm/vm_paths.h"
#include "base/codec.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/helper.h"
#include "sys/tree.h"

namespace cordon::backend::vm {
namespace {

using namespace std::string_view_literals;

constexpr std::array kNeeded = {"virtio_mmio", "virtio_console", "fuse"};
// From the third on, these are for the SYN tap. nf_tables needs a CRC32C, but does not depend on
// one.
constexpr std::array kWanted = {"unix",    "ipv6",       "crc32c_generic", "nfnetlink_log",
                                "nft_log", "nft_socket", "nft_tproxy"};
constexpr size_t kMaxFileBytes = 1 << 30;

// Returns nullopt if the data is corrupt. Uncompressed data is returned unchanged.
std::optional<std::string> decompress(std::string_view bytes) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(),
                                                                      archive_read_free);
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                             archive_read_support_filter_xz, archive_read_support_format_raw})
    support(reader.get());
  archive_entry* entry = nullptr;
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK ||
      archive_read_next_header(reader.get(), &entry) != ARCHIVE_OK)
    return std::nullopt;
  std::string plain;
  std::string block(1 << 20, '\0');
  for (ssize_t size = 0; (size = archive_read_data(reader.get(), block.data(), block.size())) != 0;
       plain.append(block, 0, size)) {
    if (size < 0 || plain.size() > kMaxFileBytes) return std::nullopt;
  }
  return plain;
}

// A bzImage, as the kernel's boot protocol describes it.
class BootImage {
 public:
  explicit BootImage(const std::string& path) : bytes_(read_file(kCurrentDirectory, path)) {
    if (bytes_.size() < 4096 || bytes_.compare(0x202, 4, "HdrS") != 0)
      fail("{} is no Linux kernel for x86, such as /boot has", path);
  }

  [[nodiscard]] std::string release() const {
    const size_t start = std::min<size_t>(0x200 + number<uint16_t>(0x20e), bytes_.size());
    return bytes_.substr(start, std::min<size_t>(bytes_.find(' ', start) - start, 64));
  }

  // Under emulation, a kernel takes seconds to decompress itself. QEMU can boot the uncompressed
  // ELF instead if that has a PVH entry point.
  [[nodiscard]] std::string fastest_to_boot() const {
    constexpr std::string_view kPvhNote = "\x12\0\0\0Xen\0"sv;
    const size_t start = (number<uint8_t>(0x1f1) + 1UL) * 512 + number<uint32_t>(0x248);
    std::string_view payload =
        std::string_view(bytes_).substr(std::min(start, bytes_.size()), number<uint32_t>(0x24c));
    // The payload ends with its uncompressed size, which only gzip counts as part of its format.
    if (payload.size() > 4 && !payload.starts_with("\x1f\x8b")) payload.remove_suffix(4);
    const std::string plain = decompress(payload).value_or("");
    return plain.starts_with("\177ELF") && plain.find(kPvhNote) != std::string::npos ? plain
                                                                                     : bytes_;
  }

 private:
  template <typename Number>
  [[nodiscard]] Number number(size_t at) const {
    return Decoder(std::string_view(bytes_).substr(at), "the kernel").take<Number>();
  }

  std::string bytes_;
};

std::string module_name(std::string_view path) {
  std::string name(base_name(path).substr(0, base_name(path).find('.')));
  std::ranges::replace(name, '-', '_');
  return name;
}

// An unpacked package has no modules.dep, so dependencies come from each module's `depends=` field.
class Modules {
 public:
  explicit Modules(Fd directory) : directory_(std::move(directory)) {
    const std::string built_in = try_read_file(directory_, "modules.builtin").value_or("");
    for (const std::string_view line : split(built_in, '\n')) present_.insert(module_name(line));
    walk_tree(directory_,
              [&](FdRef, const std::string& name, const std::string& path, const Stat& status) {
                if (S_ISREG(status.st_mode) && name.find(".ko") != std::string::npos)
                  paths_.emplace(module_name(name), path);
                return true;
              });
  }

  [[nodiscard]] bool has(const std::string& name) const {
    return present_.contains(name) || paths_.contains(name);
  }

  // Writes the module to `out`, after those that it depends on, unless it has been written before.
  void add(const std::string& name, FdRef out) {
    if (!has(name)) fail("it lacks the module {}", name);
    if (!present_.insert(name).second) return;
    const std::optional<std::string> code = decompress(read_file(directory_, paths_.at(name)));
    if (!code) fail("its module {} is damaged", name);
    constexpr std::string_view kKey = "\0depends="sv;
    if (const size_t at = code->find(kKey); at != std::string::npos) {
      for (const std::string_view other : split(&(*code)[at + kKey.size()], ','))
        add(module_name(other), out);
    }
    create_file(out, fmt::format("{:03}-{}", count_++, name), *code, 0444);
  }

 private:
  Fd directory_;
  std::set<std::string> present_;
  std::map<std::string, std::string> paths_;
  int count_ = 0;
};

// Looks for the modules beside the image's directory (as with boot/ and lib/), then on the host.
Fd find_modules(const std::string& image, const std::string& release) {
  for (const std::string_view root : {parent_of(parent_of(image)), "/"sv}) {
    for (const char* directory : {"lib/modules", "usr/lib/modules"}) {
      if (Fd found =
              try_open(kCurrentDirectory, join(join(root, directory), release), kOpenDirectory))
        return found;
    }
  }
  return {};
}

void pack_kernel(const std::string& path, const std::string& out_path) {
  const BootImage image(path);
  const Fd out = open_file(kCurrentDirectory, out_path, kOpenDirectory);
  if (Fd directory = find_modules(path, image.release())) {
    Modules modules(std::move(directory));
    const auto take = [&](const char* list, std::span<const char* const> names, bool is_needed) {
      make_directory(out, list, 0755);
      const Fd chosen = open_file(out, list, kOpenDirectory);
      for (const char* name : names) {
        if (is_needed || modules.has(name)) modules.add(name, chosen);
      }
    };
    take(kModulesName, kNeeded, true);
    take(kModulesName, kWanted, false);
    take(kRootModulesName, kRootModules, false);
  }
  create_file(out, kKernelName, image.fastest_to_boot(), 0444);
}

void add_entry(archive* writer, const std::string& name, const std::string& path) {
  const Fd directory = try_open(kCurrentDirectory, path, kOpenDirectory);
  const std::string content = directory ? "" : read_file(kCurrentDirectory, path);
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                            archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), (directory ? S_IFDIR : S_IFREG) | 0755);
  archive_entry_set_nlink(entry.get(), 1);
  archive_entry_set_size(entry.get(), std::ssize(content));
  if (archive_write_header(writer, entry.get()) != ARCHIVE_OK ||
      archive_write_data(writer, content.data(), content.size()) != std::ssize(content))
    fail("cannot write the initramfs: {}", describe_errno(archive_errno(writer)));
  for (const DirectoryEntry& inner :
       directory ? list_directory(directory) : std::vector<DirectoryEntry>())
    add_entry(writer, join(name, inner.name), join(path, inner.name));
}

void pack_initramfs(const std::string& out_path, std::span<const std::string> pairs) {
  const Fd out = open_file(kCurrentDirectory, out_path, O_WRONLY | O_CREAT | O_EXCL, 0444);
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(),
                                                                       archive_write_free);
  archive_write_set_format_cpio_newc(writer.get());
  archive_write_open_fd(writer.get(), out.get());
  for (; pairs.size() >= 2; pairs = pairs.subspan(2)) add_entry(writer.get(), pairs[0], pairs[1]);
  if (archive_write_close(writer.get()) != ARCHIVE_OK)
    fail("cannot write the initramfs: {}", describe_errno(archive_errno(writer.get())));
  // A microvm's initramfs is loaded into the last pages of low memory, over the ACPI tables at the
  // very end. The tables survive only if it leaves most of its last page unused.
  constexpr off_t kPage = 4096;
  check(ftruncate(out.get(), (stat_of(out).st_size + kPage - 1) / kPage * kPage + 4),
        "write the initramfs");
}

}  // namespace
}  // namespace cordon::backend::vm

int main(int argc, char** argv) {
  using namespace cordon;
  using namespace cordon::backend;
  return helper_main("cordon-vm-pack", [&] {
    umask(022);
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() == 3 && arguments[0] == "kernel") {
      vm::pack_kernel(arguments[1], arguments[2]);
    } else if (arguments.size() > 2 && arguments[0] == "initramfs") {
      vm::pack_initramfs(arguments[1], std::span(arguments).subspan(2));
    } else {
      fail("cordon-vm-pack is started by `cordon run`, not by hand");
    }
    return 0;
  });
}
