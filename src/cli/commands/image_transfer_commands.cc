// `cordon image commit` and `cordon image export`.
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/output.h"
#include "cli/target.h"
#include "ops/images.h"
#include "ops/sandbox.h"

namespace cordon::cli {

int image_commit_command(const Arguments& arguments) {
  Parser parser("image commit SANDBOX NAME",
                "Makes an image of a sandbox's image and its changes to that. The workspace, the\n"
                "private home and /tmp are not included. A running sandbox is paused meanwhile.",
                "image commit web tools");
  const Arguments operands = parser.parse(arguments, 2).before;
  if (operands.size() < 2) fail("give a sandbox and a name, as in `cordon image commit web tools`");
  const policy::ImageName name(operands[1]);
  const image::StoredImage image = open_existing(operands[0])->commit_image(name);
  print(image::short_image_id(image.record.id) + "\n");
  print_notice(fmt::format("next: `cordon run --image {}`", operands[1]));
  return 0;
}

int image_export_command(const Arguments& arguments) {
  Parser parser("image export NAME FILE",
                "Writes an image as an OCI archive, which `docker load` also takes.\n"
                "The FILE - is the standard output.",
                "image export tools tools.tar");
  const Arguments operands = parser.parse(arguments, 2).before;
  if (operands.size() < 2)
    fail("give an image and a file, as in `cordon image export tools tools.tar`");
  ProgressBar bar("exporting, in KiB");
  ops::export_image(policy::ImageName(operands[0]), operands[1],
                    [&](uint64_t done, uint64_t total) { bar.update(done >> 11, total >> 11); });
  bar.clear();
  return 0;
}

}  // namespace cordon::cli
