#include <unistd.h>

#include <array>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/table.h"
#include "ops/images.h"
#include "policy/units.h"

namespace cordon::cli {
namespace {

std::string short_id(const image::StoredImage& image) { return image.record.id.substr(0, 12); }

int add_image(Parser& parser, const Arguments& arguments, size_t operand_count,
              ops::ImageImport& how,
              const std::function<image::StoredImage(const Arguments&)>& add) {
  parser.option("max-size", "SIZE", "refuse one that unpacks to more (default: 32G)",
                [&](const std::string& value) { how.max_bytes = policy::parse_size(value); });
  const Arguments operands = parser.parse(arguments, operand_count).before;
  if (operands.size() < operand_count)
    fail("{}", operand_count == 1
                   ? "name the image, as in `cordon image pull debian:12`"
                   : "give a source and a name, as in `cordon image import root.tar tools`");
  ProgressBar bar("unpacking, in KiB");
  how.progress = [&](uint64_t done, uint64_t total) { bar.update(done >> 10, total >> 10); };
  const image::StoredImage image = add(operands);
  bar.clear();
  print(short_id(image) + "\n");
  print_notice(fmt::format("it holds {}; next: `cordon run --image {}`",
                           policy::format_size(image.record.bytes), operands.back()));
  return 0;
}

int pull_command(const Arguments& arguments) {
  ops::ImageImport how;
  Parser parser("image pull REF",
                "Fetches an image with skopeo, and so with its logins and mirrors.",
                "image pull debian:12");
  return add_image(parser, arguments, 1, how, [&](const Arguments& operands) {
    return ops::pull_image(policy::ImageName(operands[0]), how,
                           isatty(STDERR_FILENO) == 1 && !is_quiet());
  });
}

int import_command(const Arguments& arguments) {
  ops::ImageImport how;
  Parser parser(
      "image import SOURCE NAME",
      "Takes an OCI layout, what `docker save` writes, a tar archive of a root, or a directory.\n"
      "The SOURCE - is the standard input.",
      "image import root.tar tools");
  parser.option("tag", "TAG", "which one, if the source holds several images",
                [&](const std::string& tag) { how.tag = tag; });
  return add_image(parser, arguments, 2, how, [&](const Arguments& operands) {
    return ops::import_image(operands[0], policy::ImageName(operands[1]), how);
  });
}

int list_command(const Arguments& arguments) {
  bool json = false;
  Parser parser("image ls [--json]", "Lists the images.", "image ls");
  parser.flag("json", "print the list as JSON", json);
  parser.parse(arguments, 0);
  const std::vector<image::StoredImage> images = ops::list_images();
  std::vector<Arguments> rows = {{"NAME", "ID", "SIZE", "IMPORTED"}};
  for (const image::StoredImage& image : images) {
    for (const std::string& name : image.names.empty() ? Arguments{"-"} : image.names)
      rows.push_back({name, short_id(image), policy::format_size(image.record.bytes),
                      age_of(image.record.imported)});
  }
  json ? print(images_json(images)) : print_table(rows);
  return 0;
}

int remove_command(const Arguments& arguments) {
  bool force = false;
  Parser parser("image rm [--force] NAME...",
                "Removes images, by name or id. One with several names only loses that name.",
                "image rm debian:12");
  parser.flag("force", "also if a stopped sandbox has run on it", force);
  const Arguments names = parser.parse(arguments, SIZE_MAX).before;
  if (names.empty()) fail("name the images to remove; `cordon image ls` lists them");
  for (const std::string& name : names) ops::remove_image(policy::ImageName(name), force);
  return 0;
}

constexpr auto kVerbs = std::to_array<Command>({
    {"pull", pull_command, "fetch an image from a registry"},
    {"import", import_command, "take an image from a file or a directory"},
    {"build", image_build_command, "build an image from a Dockerfile"},
    {"commit", image_commit_command, "make an image from a sandbox"},
    {"export", image_export_command, "write an image as an archive"},
    {"ls", list_command, "list the images"},
    {"rm", remove_command, "remove images"},
});

}  // namespace

std::span<const Command> image_commands() { return kVerbs; }

int image_command(const Arguments& arguments) {
  Arguments rest = arguments;
  if (rest.size() > 1 && (is_global_option(rest[0]) || rest[0] == "--help"))
    std::swap(rest[0], rest[1]);
  const std::string verb = rest.empty() ? "" : rest.front();
  if (!rest.empty()) rest.erase(rest.begin());
  for (const Command& command : kVerbs) {
    if (command.name == verb) return command.perform(rest);
  }
  Parser("image pull|import|build|commit|export|ls|rm",
         "Manages the images for `cordon run --image`. Each of these has its own --help.",
         "image pull debian:12")
      .parse(arguments, SIZE_MAX);
  fail("say what to do: `cordon image pull`, `import`, `build`, `commit`, `export`, `ls` or `rm`");
}

}  // namespace cordon::cli
