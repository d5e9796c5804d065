#include "plan/trust_view.h"

#include "plan/host/root_sources.h"
#include "plan/java_store.h"
#include "plan/nss_store.h"

namespace cordon::plan {
namespace {

Mount trust_store(std::string target, std::string start, SharedText end, const char* reason) {
  return {.kind = Mount::Kind::file,
          .target = std::move(target),
          .source = std::move(start),
          .reason = reason,
          .is_directory = false,
          .suffix = std::move(end)};
}

// For programs that read no variable, or whose environment was cleared.
void cover_host_store(const ResolvedPath& path, Mount store, MountTree& tree) {
  if (!path.exists() || !tree.shows_host(tree.mount_containing(path.path))) return;
  store.target = path.path;
  tree.add(std::move(store));
}

void link_image_stores(const ImageTrust& image, std::span<const Certificate> authority,
                       MountTree& tree) {
  const auto link = [&](const std::string& path, const char* store) {
    if (tree.mount_containing(path) == nullptr)  // so the path is the image's
      tree.add({Mount::Kind::link, path, store, "the certificates that are trusted"});
  };
  for (const std::string& path : image.bundles) link(path, kTrustFile);
  for (const std::string& directory : image.hashed_directories) {
    for (const Certificate& each : authority)
      link(join(directory, each.hashed_name()), kAuthorityFile);
  }
  // Java prefers this file to cacerts, which a package's scripts must be able to write.
  for (const std::string& directory : image.java_directories)
    link(join(directory, "jssecacerts"), kJavaTrustFile);
}

}  // namespace

void add_trust(const Facts& facts, MountTree& tree) {
  const NetworkFacts& network = facts.network;
  if (!network.roots) return;
  const TrustRoots& roots = *network.roots;
  Plan& plan = tree.plan();
  const std::vector<Certificate> authority = certificates_in(network.authority);

  const Mount bundle =
      trust_store(kTrustFile, network.authority, roots.all, "the certificates that are trusted");
  tree.add(bundle);
  cover_host_store(network.system_roots, bundle, tree);
  for (const char* name : kTrustVariables) plan.network.variables[name] = kTrustFile;

  // Node adds these to its built-in ones and parses them at every start, so it gets few.
  tree.add(trust_store(kAuthorityFile, network.authority, roots.own, "what Node trusts besides"));
  plan.network.variables["NODE_EXTRA_CA_CERTS"] = kAuthorityFile;

  const Mount java =
      trust_store(kJavaTrustFile, java_store_start(authority, roots.java_store_end.bytes.size()),
                  roots.java_store_end, "the certificates that Java trusts");
  tree.add(java);
  cover_host_store(network.java_roots, java, tree);
  plan.java_options.push_back(fmt::format("-Djavax.net.ssl.trustStore={}", kJavaTrustFile));

  tree.add(trust_store(join(kOwnDirectory, kNssStoreName),
                       nss_store_start(authority, roots.nss_store_end.bytes.size()),
                       roots.nss_store_end, "what Chromium trusts besides"));
  plan.home_contents.files.emplace(kNssModuleList, nss_module_list(kOwnDirectory));

  if (facts.image) link_image_stores(facts.image->trust, authority, tree);
}

}  // namespace cordon::plan
