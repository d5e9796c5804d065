#include "cli/add_key.h"

#include <algorithm>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys_file.h"
#include "sys/files.h"

namespace cordon::cli {

std::string make_api_key() { return "e2b_" + random_hex(20); }

std::string add_key(const std::string& path, const std::string& name) {
  std::string key = make_api_key();
  // A bare name with a dot would be a table within a table.
  const std::string table =
      fmt::format("[{}]\nsha256 = \"{}\"\n",
                  name.find('.') == std::string::npos ? name : '"' + name + '"', sha256_hex(key));
  make_directories(std::string(parent_of(path)), S_IRWXU);
  const Fd file =
      open_file(kCurrentDirectory, path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK, 0600);
  lock_exclusively(file, path);
  const std::string content = policy::read_keys_file(path);
  if (std::ranges::count(policy::parse_keys_file(content, path), name, &policy::KeyEntry::name) > 0)
    fail("{} has a key named {} already", path, name);
  write_all(file, (content.empty() ? "" : "\n") + table, path);
  return key;
}

}  // namespace cordon::cli
