// A project's files with credentials, and a sandbox's edits of them.
#include "masking/masking.h"

#include "target.h"

namespace cordon::fuzz {
namespace {

// A path on the first line, then the real content and, after a form feed, what a sandbox appends.
void masking(std::string_view input) {
  using namespace workspace;
  const std::string_view path = take_part(input);
  masking::classify_secret_file(path);
  masking::original_of_editor_copy(path);
  masking::is_named_like_a_key(path);
  masking::is_private_key(input);

  const std::string_view real = take_part(input, '\f');
  const std::optional<std::string> masked = masking::mask_secrets(path, real);
  if (!masked) return;
  REQUIRE(*masked == real || masking::has_placeholder(*masked));
  REQUIRE(masking::unmask_secrets(path, real, *masked) == real);
  REQUIRE(masking::unmask_secrets(path, real, real) == real);
  REQUIRE(masking::mask_known_secrets(path, real, real) == masked);
  for (const std::string& edited : {*masked + std::string(input), std::string(input) + *masked}) {
    const std::optional<std::string> applied = masking::unmask_secrets(path, real, edited);
    REQUIRE(!applied || !masking::has_placeholder(*applied) || masking::has_placeholder(real));
  }
}

Strings masking_seeds() {
  return {".env\n\xef\xbb\xbf# KEY=a\r\nexport A=1 # b\nTOKEN=\"c\nd\"\n",
          ".env\nU=x://a:b@c/d?sig=e\nf g\fB=2\n",
          ".envrc\nuse flake\nP=\"${A:-b}:$PATH\"\nK=-----BEGIN A\nb\n-----END A\n",
          ".git/config\n[url \"https://a@b\"]\n\tinsteadOf = c\n",
          ".git/config\n[http]\nextraHeader = \"d\\\ne\" ; f\n",
          ".npmrc\n//a/:_authToken=\"b\"\n; _auth=c\n",
          ".yarnrc.yml\na:\n  npmAuthToken: |\n    b\n",
          ".pypirc\n[a]\npassword = b\n",
          ".netrc\nmachine a login b password \"c\"\n# password d\n",
          ".pgpass\na:1:b:c:d\n",
          "a.tfvars\npin = 1\nb = { key = \"c\" } // d\ne = <<E\nf\nE\n",
          "bunfig.toml\n[a]\nb = { token = 'c', url = \"d\" }\n",
          "auth.json\n{\"bearer\": {\"a\": \"b\"}}",
          "nuget.config\n<a><add key=\"Password\" value=\"b\"/><!-- <password>c</password> --></a>",
          "key\n-----BEGIN PRIVATE KEY-----\nAAAA\n"};
}

const Registration kMasking("masking", {masking, masking_seeds});

}  // namespace
}  // namespace cordon::fuzz
