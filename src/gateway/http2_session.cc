#include "gateway/http2_session.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "gateway/sniffing.h"

namespace cordon::gateway {
namespace {

// What a peer may send ahead, for each stream and for the connection. The server's are larger, as
// they must cover a download's round trip across the internet.
struct Windows {
  uint32_t stream;
  int32_t connection;
};
constexpr Windows kWindowsForClient{1 << 20, 8 << 20};
constexpr Windows kWindowsForServer{4 << 20, 32 << 20};

// Holds the lower-case names to which the pairs point.
class FieldList {
 public:
  explicit FieldList(const std::vector<Field>& fields) {
    names_.reserve(fields.size());
    for (const Field& field : fields) {
      std::string& name = names_.emplace_back(lower_case(field.name));
      pairs_.push_back({reinterpret_cast<uint8_t*>(name.data()),
                        reinterpret_cast<uint8_t*>(const_cast<char*>(field.value.data())),
                        name.size(), field.value.size(), NGHTTP2_NV_FLAG_NONE});
    }
  }

  [[nodiscard]] const nghttp2_nv* data() const { return pairs_.data(); }
  [[nodiscard]] size_t size() const { return pairs_.size(); }

 private:
  std::vector<std::string> names_;
  std::vector<nghttp2_nv> pairs_;
};

std::string_view as_text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

bool ends_stream(const nghttp2_frame* frame) {
  return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
         (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Http2Session::Callbacks {
  // No exception may pass through nghttp2, which is C.
  template <typename Action>
  static int guarded(void* user, const Action& action) {
    Http2Session& self = *static_cast<Http2Session*>(user);
    try {
      action(self);
      return 0;
    } catch (...) {
      self.failure_ = std::current_exception();
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static int on_begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                              void* user) {
    return guarded(user, [](Http2Session& self) {
      self.fields_.clear();
      self.field_bytes_ = 0;
    });
  }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                       const uint8_t* name, size_t name_size, const uint8_t* value,
                       size_t value_size, uint8_t /*flags*/, void* user) {
    return guarded(user, [&](Http2Session& self) {
      self.field_bytes_ +=
          self.fields_.size() < kMaxFields ? name_size + value_size + 32 : kMaxHead;
      // A block that never ends would keep the gateway busy.
      if (self.field_bytes_ > 64 * kMaxHead) self.terminate(kEnhanceYourCalm);
      if (self.field_bytes_ <= kMaxHead)
        self.fields_.push_back(
            {std::string(as_text(name, name_size)), std::string(as_text(value, value_size))});
    });
  }

  static int on_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    return guarded(user, [&](Http2Session& self) {
      if (frame->hd.type == NGHTTP2_HEADERS) {
        if (self.field_bytes_ > kMaxHead) self.fields_.clear();
        self.handler_.on_fields(frame->hd.stream_id, std::exchange(self.fields_, {}),
                                ends_stream(frame));
      }
      if (ends_stream(frame)) self.handler_.on_end(frame->hd.stream_id);
      if (frame->hd.type == NGHTTP2_GOAWAY) self.handler_.on_going_away();
      const bool is_answer = (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0;
      if (frame->hd.type == NGHTTP2_PING && is_answer) self.handler_.on_ping_answered();
      if (frame->hd.type == NGHTTP2_SETTINGS && !is_answer)
        self.handler_.on_stream_limit(nghttp2_session_get_remote_settings(
            self.session_, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
    });
  }

  static int on_frame_sent(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    return guarded(user, [&](Http2Session& self) {
      if (ends_stream(frame)) self.handler_.on_sent(frame->hd.stream_id);
    });
  }

  static int on_data(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t id,
                     const uint8_t* data, size_t size, void* user) {
    return guarded(user, [&](Http2Session& self) {
      nghttp2_session_consume_connection(self.session_, size);
      self.handler_.on_data(id, as_text(data, size));
    });
  }

  static int on_close(nghttp2_session* /*session*/, int32_t id, uint32_t error, void* user) {
    return guarded(user, [&](Http2Session& self) {
      self.outgoing_.erase(id);
      if (self.role_ == Role::server &&
          nghttp2_session_get_stream_local_close(self.session_, id) != 1)
        self.count_reset();
      self.handler_.on_close(id, error);
    });
  }

  static ssize_t read_body(nghttp2_session* session, int32_t id, uint8_t* buffer, size_t room,
                           uint32_t* flags, nghttp2_data_source* /*source*/, void* user) {
    ssize_t count = 0;
    const int failure = guarded(user, [&](Http2Session& self) {
      Outgoing& out = self.outgoing_[id];
      if (out.sent == out.body.bytes.size() && !out.body.is_last)
        out = {self.handler_.next_body(id)};
      count = static_cast<ssize_t>(
          out.body.bytes.copy(reinterpret_cast<char*>(buffer), room, out.sent));
      out.sent += count;
      if (out.sent < out.body.bytes.size()) return;
      if (!out.body.is_last) {
        if (count == 0) count = NGHTTP2_ERR_DEFERRED;
        return;
      }
      *flags |= NGHTTP2_DATA_FLAG_EOF;
      if (out.body.trailers.empty()) return;
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      const FieldList trailers(out.body.trailers);
      nghttp2_submit_trailer(session, id, trailers.data(), trailers.size());
    });
    return failure != 0 ? failure : count;
  }

  static constexpr nghttp2_data_provider kProvider{{0}, read_body};
};

Http2Session::Http2Session(Role role, Handler& handler) : role_(role), handler_(handler) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* options = nullptr;
  int error = nghttp2_session_callbacks_new(&callbacks);
  if (error == 0) error = nghttp2_option_new(&options);
  if (error == 0) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::on_frame_sent);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::on_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 4 * kMaxHead);
    error = (role == Role::server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
        &session_, callbacks, this, options);
  }
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  if (error != 0) fail("cannot start HTTP/2: {}", nghttp2_strerror(error));
  const Windows windows = role == Role::server ? kWindowsForClient : kWindowsForServer;
  const std::array<nghttp2_settings_entry, 3> settings = {
      {role == Role::server
           ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kUsualStreams}
           : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, windows.stream},
       {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMaxHead}}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, windows.connection);
}

Http2Session::~Http2Session() { nghttp2_session_del(session_); }

void Http2Session::rethrow() {
  if (failure_) std::rethrow_exception(failure_);
}

// Each stream costs the server some work, and a reset frees its place at once.
void Http2Session::count_reset() {
  const Clock::time_point now = Clock::now();
  const double seconds =
      std::chrono::duration<double>(now - std::exchange(last_reset_, now)).count();
  resets_left_ = std::min(kResetBurst, resets_left_ + seconds * kResetsPerSecond) - 1;
  if (resets_left_ < 0) terminate(kEnhanceYourCalm);
}

void Http2Session::receive(std::string_view bytes) {
  rethrow();
  const ssize_t result = nghttp2_session_mem_recv(
      session_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  rethrow();
  if (result < 0)
    fail("it is not well-formed HTTP/2: {}", nghttp2_strerror(static_cast<int>(result)));
}

std::string Http2Session::take_output() {
  constexpr size_t kEnough = 256 << 10;
  rethrow();
  std::string output;
  while (output.size() < kEnough) {
    const uint8_t* frame = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &frame);
    rethrow();
    if (size < 0) fail("cannot send HTTP/2: {}", nghttp2_strerror(static_cast<int>(size)));
    if (size == 0) break;
    if (output.empty() && size > 8 << 10) output.reserve(kEnough + (32 << 10));
    output += as_text(frame, size);
  }
  return output;
}

bool Http2Session::is_over() const {
  return nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0;
}

Http2StreamId Http2Session::send_request(const std::vector<Field>& fields, bool has_body) {
  if (nghttp2_session_check_request_allowed(session_) == 0) return -1;
  const FieldList list(fields);
  return nghttp2_submit_request(session_, nullptr, list.data(), list.size(),
                                has_body ? &Callbacks::kProvider : nullptr, nullptr);
}

void Http2Session::send_reply(Http2StreamId id, const std::vector<Field>& fields, bool has_body) {
  const FieldList list(fields);
  if (nghttp2_submit_response(session_, id, list.data(), list.size(),
                              has_body ? &Callbacks::kProvider : nullptr) != 0)
    reset(id, kInternalError);
}

void Http2Session::send_interim_reply(Http2StreamId id, const std::vector<Field>& fields) {
  constexpr size_t kMaxQueuedFrames = 4096;
  if (nghttp2_session_get_outbound_queue_size(session_) >= kMaxQueuedFrames) return;
  const FieldList list(fields);
  nghttp2_submit_headers(session_, NGHTTP2_FLAG_NONE, id, nullptr, list.data(), list.size(),
                         nullptr);
}

void Http2Session::resume(Http2StreamId id) { nghttp2_session_resume_data(session_, id); }

void Http2Session::consume(Http2StreamId id, size_t count) {
  if (count > 0) nghttp2_session_consume_stream(session_, id, count);
}

void Http2Session::reset(Http2StreamId id, uint32_t error) {
  nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, id, error);
}

void Http2Session::limit_streams(uint32_t count) {
  const nghttp2_settings_entry limit{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                     std::min(count, kMaxStreams)};
  if (std::exchange(stream_limit_, limit.value) != limit.value)
    nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, &limit, 1);
}

void Http2Session::ping() { nghttp2_submit_ping(session_, NGHTTP2_FLAG_NONE, nullptr); }

void Http2Session::go_away() {
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_), kNoError, nullptr, 0);
}

void Http2Session::terminate(uint32_t error) { nghttp2_session_terminate_session(session_, error); }

}  // namespace cordon::gateway
