#include "gateway/request_filter.h"

#include <algorithm>

#include "gateway/request_check.h"

namespace cordon::gateway {
namespace {

// Bedrock, which takes the largest bodies of the services that sign them, allows 25 MB.
constexpr size_t kMaxSignedBody = 32 << 20;
// A workload can provoke a refusal, and so make the host run the secret's command.
constexpr std::chrono::seconds kMinRefetchInterval(10);

// A secret goes to the internet without TLS only on a port that the user named for it.
bool may_go_in_clear(const policy::SecretUse& secret, const policy::Destination& to) {
  return to.port != 443 && std::ranges::any_of(secret.plaintext_targets,
                                               [&](const auto& target) { return target.has(to); });
}

}  // namespace

RequestFilter::RequestFilter(Connection& connection, policy::Destination to, Head received,
                             const Head& checked)
    : connection_(connection),
      services_(connection.services),
      to_(std::move(to)),
      received_(std::move(received)),
      has_secret_(connection.access().has_secret_for(to_)) {
  if (!has_secret_) return;
  token_request_ = services_.secrets.as_token_request(to_, checked);
  signature_ = AwsSignature::of(received_);
}

size_t RequestFilter::whole_body_limit() const {
  if (token_request_ && token_request_->is_exact) return kMaxTokenMessage;
  const auto signs = [&](const Secret& secret) {
    return secret.use.signs_for_aws && secret.use.goes_to(to_);
  };
  return signature_ && signature_->needs_body() &&
                 std::ranges::any_of(services_.secrets.all(), signs)
             ? kMaxSignedBody
             : 0;
}

Task<> RequestFilter::refetch(Secret& secret) {
  std::string value = co_await services_.supervisor.refetch(secret.use.name);
  services_.secrets.renew(secret, std::move(value));
}

Task<> RequestFilter::prepare(Head& request, std::string* body) {
  for (Secret& secret : services_.secrets.all()) {
    if (secret.use.can_be_refetched && secret.use.goes_to(to_) &&
        Clock::now() - secret.fetched >= services_.secret_max_age)
      co_await refetch(secret);
  }
  prepared_ = Clock::now();
  std::vector<Needle> needles;
  if (has_secret_) insert_secrets(request, body, needles);
  check_encryption();
  report(request);
  if (const Route& route = connection_.route; route.is_http_proxy) {
    request.target = policy::Url{.destination = to_, .path = request.target}.text();
    if (!route.proxy_credentials.empty()) {
      request.set("Proxy-Authorization", route.proxy_credentials);
      // A proxy's error page may quote the request.
      needles.push_back(make_needle(route.proxy_credentials.substr(sizeof "Basic"), ""));
    }
  }
  if (has_secret_) needles_ = services_.secrets.needles();
  if (needles.empty()) co_return;
  if (needles_) needles.insert(needles.end(), needles_->all().begin(), needles_->all().end());
  needles_ = std::make_shared<NeedleSet>(std::move(needles));
}

void RequestFilter::insert_secrets(Head& request, std::string* body, std::vector<Needle>& needles) {
  request.set("Accept-Encoding", "identity");
  for (const char* name : {"grpc-accept-encoding", "connect-accept-encoding"}) {
    if (request.count(name) > 0) request.set(name, "identity");
  }
  request.remove("sec-websocket-extensions");
  used_ = services_.secrets.insert(to_, request, needles);
  if (body != nullptr && signature_ && signature_->needs_body()) signature_->take_body(*body);
  if (body != nullptr && token_request_ && token_request_->is_exact) {
    std::vector<std::string> tokens;
    *body = token_request_->seal.unseal_request(*body, tokens);
    for (const std::string& token : tokens) add_needles(token, "cordon-login", needles);
    if (!tokens.empty()) used_.push_back(token_request_->login);
  }
  if (body != nullptr && (!body->empty() || request.count("transfer-encoding") > 0)) {
    request.remove("transfer-encoding");
    request.remove("expect");
    request.set("Content-Length", std::to_string(body->size()));
  }
  if (signature_) sign(request, needles);
}

// Only a signature that was made with a placeholder is replaced.
void RequestFilter::sign(Head& request, std::vector<Needle>& needles) {
  AwsSignature& signature = signature_.value();
  const bool lacks_hash = signature.needs_body();
  if (lacks_hash) signature.take_body("");
  for (const Secret& secret : services_.secrets.all()) {
    const policy::SecretUse& use = secret.use;
    const auto has_signed = [&](const std::string& placeholder) {
      return signature.is_made_with(placeholder, received_);
    };
    if (!use.goes_in(to_, unambiguous_request(request))) continue;
    const bool is_its = std::ranges::any_of(secret.placeholders, has_signed);
    if (!use.signs_for_aws && (is_its || (lacks_hash && use.name.ends_with("SECRET_ACCESS_KEY"))))
      unswapped_.push_back({"the request is signed with the placeholder of " + use.name,
                            "--secret-in", use.name + "=aws-sigv4"});
    if (!use.signs_for_aws || !is_its) continue;
    if (signature.has_signed_chunks())
      throw Rejection::denied(
          to_,
          {"the gateway cannot sign each chunk of a body; turn off the client's payload signing"});
    // S3 repeats a signature that it does not accept.
    needles.push_back(make_needle(signature.sign(secret.value, request), ""));
    return used_.push_back(&use);
  }
}

void RequestFilter::check_encryption() const {
  for (const policy::SecretUse* secret : used_) {
    if (connection_.server.has_tls() || connection_.route.is_non_public ||
        may_go_in_clear(*secret, to_))
      continue;
    policy::Denial denial{
        fmt::format("the secret {} would travel unencrypted; use https", secret->name)};
    if (to_.port != 443) denial = {denial.reason, "--secret", secret->name + "@" + to_.text()};
    throw Rejection::denied(to_, denial);
  }
}

void RequestFilter::report(const Head& request) {
  using Kind = protocol::GatewayEvent::Kind;
  protocol::Incident about{.host = to_.host.text(),
                           .port = to_.port,
                           .method = request.method,
                           .path = request.target.substr(0, request.target.find('?'))};
  services_.supervisor.report({Kind::allowed, about});
  for (const policy::SecretUse* secret : used_)
    services_.supervisor.report({Kind::secret, about, secret->name});
  std::ranges::move(services_.secrets.find_unswapped(to_, request), std::back_inserter(unswapped_));
  for (policy::Denial& why : unswapped_)
    services_.supervisor.report(
        {Kind::unswapped, {false, about.host, about.port, "", "", std::move(why)}});
}

// AWS refuses expired credentials with 400 or 403, and gRPC with UNAUTHENTICATED.
bool RequestFilter::is_refusal(const Head& reply) const {
  return reply.status == 401 || (signature_ && (reply.status == 400 || reply.status == 403)) ||
         reply.value("grpc-status") == "16";
}

Task<> RequestFilter::note_refusal() {
  for (Secret& secret : services_.secrets.all()) {
    const bool is_recent =
        secret.fetched > prepared_ ||
        (secret.has_been_refetched && Clock::now() - secret.fetched < kMinRefetchInterval);
    if (secret.use.can_be_refetched && !is_recent && std::ranges::count(used_, &secret.use) > 0)
      co_await refetch(secret);
  }
}

ReplyFilter RequestFilter::filter_for(Head& reply, bool has_body) const {
  return {needles_, token_request_ ? std::optional(token_request_->seal) : std::nullopt, reply,
          has_body};
}

}  // namespace cordon::gateway
