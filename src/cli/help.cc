#include "cli/help.h"

#include "base/error.h"

namespace cordon::cli {

std::string Help::text() const {
  std::string text =
      fmt::format("Usage: cordon {}\n\n{}\n\nExample: cordon {}\n", usage, about, example);
  std::string_view section;
  for (const Option& each : options) {
    if (section != each.section) {
      section = each.section;
      text += fmt::format("\n{}:\n", section);
    }
    const std::string name =
        fmt::format("--{} {}", each.name, each.value_name != nullptr ? each.value_name : "");
    text += fmt::format("  {:<21} {}\n", name, each.help);
  }
  return text;
}

}  // namespace cordon::cli
