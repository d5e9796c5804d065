#include <algorithm>

#include "base/text.h"
#include "plan/host/registries/registries.h"

namespace cordon::plan {

std::vector<policy::Destination> parse_apt_sources(std::string_view text) {
  std::vector<policy::Destination> hosts;
  for (size_t start = 0; start < text.size();) {
    const std::string_view stanza = text.substr(start, text.find("\n\n", start) - start);
    start += stanza.size() + 1;
    if (("\n" + lower_case(stanza)).find("\nenabled: no") != std::string::npos) continue;
    bool lists_sources = false;
    for (const std::string_view whole : split(stanza, '\n')) {
      std::string line(whole.substr(0, whole.find('#')));
      std::ranges::replace(line, '\t', ' ');
      const std::vector<std::string_view> words = split(line, ' ');
      if (words.empty()) continue;
      const std::string first = lower_case(words.front());
      lists_sources = first == "deb" || first == "deb-src" || first == "uris:" ||
                      (lists_sources && line.starts_with(' '));
      for (const std::string_view word : words) {
        if (const auto url = policy::parse_url(word);
            url && lists_sources && std::ranges::count(hosts, url->destination) == 0)
          hosts.push_back(url->destination);
      }
    }
  }
  return hosts;
}

void read_apt_registries(Registries& registries) {
  UserSettings& user = registries.user;
  std::string text = user.read("/etc/apt/sources.list");
  const std::string directory = "/etc/apt/sources.list.d";
  if (const Fd listing = try_open(kCurrentDirectory, directory, kOpenDirectory)) {
    for (const DirectoryEntry& entry : list_directory(listing)) {
      if (entry.name.ends_with(".list") || entry.name.ends_with(".sources"))
        text += "\n\n" + user.read(join(directory, entry.name));
    }
  }
  // Cloud images keep their mirrors in a list that the sources point to.
  constexpr std::string_view kList = "mirror+file:";
  std::string listed;
  for (size_t at = 0; (at = text.find(kList, at)) != std::string::npos;) {
    at += kList.size();
    const std::string content = user.read(text.substr(at, text.find_first_of(" \t\n", at) - at));
    for (const std::string_view line : split(content, '\n')) listed.append("\ndeb ").append(line);
  }
  for (const policy::Destination& host : parse_apt_sources(text.append("\n").append(listed)))
    registries.add_host(host);
}

}  // namespace cordon::plan
