#include "ops/images.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "backend/engine/container.h"
#include "base/codec.h"
#include "base/record.h"
#include "base/text.h"
#include "image/helper_protocol.h"
#include "policy/image_pattern.h"
#include "state/reserve.h"
#include "state/sandbox_directory.h"
#include "sys/helper.h"
#include "sys/packets.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon::ops {
namespace {

void run_image_helper(Argv arguments, FdRef archive, const ImageProgress& progress) {
  auto [reader, writer] = make_packet_pair();
  arguments.insert(arguments.begin(), plan::find_helper("cordon-image"));
  Helper helper(std::move(arguments), {archive.get(), writer.get()});
  writer.close();
  for (;;) {
    wait_readable(reader, std::chrono::hours(1));
    const std::optional<Packet> packet = receive_packet(reader);
    if (packet && packet->bytes.empty()) break;
    const image::ImageProgress report =
        packet ? decoded<image::ImageProgress>(packet->bytes, "cordon-image's report")
               : image::ImageProgress();
    if (!report.error.empty()) throw Error(report.error);
    progress(std::min(report.done, report.total), report.total);
  }
  if (const std::optional<std::string> failure = helper.finish(std::chrono::minutes(1)))
    throw Error(*failure);
}

// `fetch` is called with the path of the draft directory, and returns the opened source.
image::StoredImage add_image(const policy::ImageName& name, const ImageImport& how,
                             std::string_view action,
                             const std::function<Fd(const std::string& draft)>& fetch) {
  const state::StateDirectory state =
      state::StateDirectory::open_or_create(plan::find_place(std::nullopt).state_directory.path);
  const image::ImageStore store(state.path());
  try {
    std::optional<image::ImageStore::Draft> draft(std::in_place, store.path());
    run_image_helper({"import", state.path(), draft->path(), how.tag, std::to_string(how.max_bytes),
                      how.reuses_layers ? "reuse" : "unpack"},
                     fetch(draft->path()), how.progress);
    const auto record = decode_record<image::ImageRecord>(
        read_file(draft->fd(), image::kImageRecord), "the image's record");
    image::StoredImage image = store_image(state, *draft, record, name);
    draft.reset();
    store.sweep_layers();
    return image;
  } catch (const Error& error) {
    fail("cannot {}: {}", action, error.what());
  }
}

std::string need_skopeo() {
  const std::optional<std::string> skopeo =
      backend::find_engine("skopeo", plan::find_place(std::nullopt).workspace.path);
  if (!skopeo)
    fail(
        "pulling needs skopeo; install it, or use `cordon image import` with what `docker save` "
        "writes");
  return *skopeo;
}

// Runs skopeo with the draft as its working directory, because skopeo would take a colon in a path
// for the start of a tag.
void run_skopeo(const std::vector<std::string>& arguments, const std::string& draft,
                uint64_t max_bytes, bool shows_progress, const Argv& variables = {}) {
  const auto prepare = [max_bytes] {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    const rlimit each_file{max_bytes, max_bytes};
    setrlimit(RLIMIT_FSIZE, &each_file);
  };
  const ProgramResult result =
      run_program({.argv = arguments,
                   .environment = with_changes(current_environment(), variables),
                   .directory = draft,
                   .output = shows_progress ? STDERR_FILENO : -1,
                   .errors = kCaptured,
                   .stays_attached = true,
                   .prepare = prepare});
  if (result.status == 0) return;
  const std::vector<std::string_view> lines = split(result.output, '\n');
  const std::string_view last = lines.empty() ? "it failed" : lines.back();
  const size_t message_at = last.find("msg=");
  fail("skopeo says: {}",
       message_at == std::string_view::npos ? last : last.substr(message_at + 4));
}

image::ImageStore::NeededCheck need_in(const state::StateDirectory& state) {
  return [&state](const std::string& id) {
    return std::ranges::any_of(state.sandbox_names(), [&](const std::string& name) {
      const std::optional<state::SandboxDirectory> directory =
          state::SandboxDirectory::open(state, policy::SandboxName(name));
      if (!directory) return false;
      const std::string layer = plan::image_layer_of(directory->path(), id);
      return directory->status().image.value().id == id || try_stat(kCurrentDirectory, layer) ||
             try_stat(kCurrentDirectory, layer + plan::kImageCopySuffix);
    });
  };
}

}  // namespace

image::StoredImage store_image(const state::StateDirectory& state,
                               const image::ImageStore::Draft& draft,
                               const image::ImageRecord& record, const policy::ImageName& name) {
  return image::ImageStore(state.path()).commit(draft, record, name, need_in(state));
}

std::optional<image::Layer> unpack_to_layer(FdRef archive, const image::ImageStore::Draft& draft,
                                            uint64_t max_bytes) {
  image::Layer layer = draft.new_layer();
  run_image_helper({"unpack", layer.directory, std::to_string(max_bytes)}, archive,
                   ImageImport().progress);
  if (!stat_entry(kCurrentDirectory, layer.files())) return std::nullopt;
  return layer;
}

void export_image(const policy::ImageName& name, const std::string& destination,
                  const ImageProgress& progress) {
  const plan::Place place = plan::find_place(std::nullopt);
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(place.state_directory.path);
  const image::ImageStore store(state ? state->path() : place.state_directory.path);
  const image::StoredImage image = store.find(name);
  const Fd hold = store.hold(image);
  const auto write_to = [&](FdRef archive) {
    if (isatty(archive.get()) == 1) fail("the archive cannot go to a terminal");
    run_image_helper(
        {"export", state.value().path(), image.record.id,
         store.has_name(name) && name.text().find('@') == std::string::npos ? name.text() : ""},
        archive, progress);
  };
  if (destination == "-") return write_to(STDOUT_FILENO);
  const ResolvedPath file =
      resolve_path(plan::absolute_path(destination, place.current_directory, "~"));
  plan::check_no_untrusted_symlink("the archive", file, place);
  if (Stat status{}; stat(destination.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
    return write_to(open_file(kCurrentDirectory, destination, O_WRONLY | O_NOCTTY));
  // An older archive stays until the new one is whole.
  const std::string unfinished = join(parent_of(file.path), ".cordon-" + random_hex(6));
  try {
    write_to(open_file(kCurrentDirectory, unfinished, O_WRONLY | O_CREAT | O_EXCL, 0666));
    check(rename(unfinished.c_str(), file.path.c_str()), "write it");
  } catch (const Error& error) {
    unlink(unfinished.c_str());
    fail("cannot export to {}: {}", destination, error.what());
  }
}

image::StoredImage import_image(const std::string& source, const policy::ImageName& name,
                                const ImageImport& how) {
  Fd input = source == "-" ? duplicate(STDIN_FILENO)
                           : open_file(kCurrentDirectory, source, O_RDONLY | O_NOCTTY);
  if (isatty(input.get()) == 1) fail("the archive cannot come from a terminal");
  // Refuse a directory that contains the state directory, as it would be copied into itself.
  const plan::Place place = plan::find_place(std::nullopt);
  const std::string real =
      resolve_path(plan::absolute_path(source, place.current_directory, "~")).path;
  if (S_ISDIR(stat_of(input).st_mode) && is_within(place.state_directory.path, real))
    fail("cannot import {}: it holds Cordon's state directory", source);
  return add_image(name, how, "import " + source,
                   [&](const std::string&) { return std::move(input); });
}

image::StoredImage pull_image(const policy::ImageName& name, const ImageImport& how,
                              bool shows_progress) {
  const std::string skopeo = need_skopeo();
  return add_image(name, how, "pull " + name.text(), [&](const std::string& draft) {
    run_skopeo(
        {skopeo, "copy", "--remove-signatures", "docker://" + name.text(), "oci:layout:image"},
        draft, how.max_bytes, shows_progress);
    return open_file(kCurrentDirectory, join(draft, "layout"), kOpenDirectory);
  });
}

// The login goes in a file, as every user can read a program's arguments. If that file has none for
// the registry or for its mirror, skopeo tries the user's files and credential helpers. So it gets
// no PATH, and a home that has only the user's registries.conf, policy.json and the like.
image::StoredImage pull_for_client(const policy::ImageName& reference,
                                   const policy::ImageName& name, const std::string& login,
                                   uint64_t max_bytes) {
  const std::string skopeo = need_skopeo();
  const ImageImport how{.max_bytes = max_bytes, .reuses_layers = false};
  return add_image(name, how, "pull " + reference.text(), [&](const std::string& draft) {
    Json logins;
    logins.member("auths").member(policy::registry_of(reference.text())).set("auth", login);
    create_file(kCurrentDirectory, join(draft, "login.json"), logins.dump(), 0600);
    const std::string settings = join(plan::find_place(std::nullopt).caller.home.path, ".config");
    check(symlink(settings.c_str(), join(draft, ".config").c_str()), "link to {}", settings);
    run_skopeo(
        {skopeo, "copy", "--remove-signatures",
         login.empty() ? "--src-no-creds" : "--src-authfile=login.json",
         "docker://" + reference.text(), "oci:layout:image"},
        draft, max_bytes, false,
        {"HOME=" + draft, "PATH=/nonexistent", "XDG_CONFIG_HOME=/nonexistent", "DOCKER_CONFIG"});
    return open_file(kCurrentDirectory, join(draft, "layout"), kOpenDirectory);
  });
}

// skopeo checks the digest, and names the archive by it.
void pull_artifact(const policy::ImageName& reference, const policy::ImageName& name) {
  const std::string skopeo = need_skopeo();
  const ImageImport how;
  add_image(name, how, "pull " + reference.text(), [&](const std::string& draft) {
    run_skopeo(
        {skopeo, "copy", "--remove-signatures", "docker://" + reference.text(), "dir:artifact"},
        draft, how.max_bytes, false);
    const Fd artifact = open_file(kCurrentDirectory, join(draft, "artifact"), kOpenDirectory);
    const Json layers = Json::parse(read_file(artifact, "manifest.json"))["layers"];
    if (layers.items().size() != 1) fail("it is not an artifact with one archive");
    const std::string digest = layers.items().front().text("digest");
    return open_beneath(artifact, digest.substr(digest.find(':') + 1), O_RDONLY);
  });
}

std::vector<image::StoredImage> list_images() {
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(plan::find_place(std::nullopt).state_directory.path);
  return state ? image::ImageStore(state->path()).list() : std::vector<image::StoredImage>();
}

void remove_image(const policy::ImageName& name, bool force) {
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(plan::find_place(std::nullopt).state_directory.path);
  if (!state) fail("there is no image {}", name.text());
  state::retry_with_reserve(state->path(), [&] {
    image::ImageStore store(state->path());
    store.remove(name, force ? [](const std::string&) { return false; } : need_in(*state));
    store.sweep_layers();
  });
}

}  // namespace cordon::ops
