// HTTP with a thread for each connection, so that handlers can simply wait. Only Http.cpp sees
// Beast.
#pragma once

#include "runtime/Error.h"

#include <functional>
#include <memory>

namespace tenon::server {

/// A refusal with its HTTP status, and the field of the request that it is about.
struct Refusal : Error {
  Refusal(int status, const std::string &message, std::string field = {}, std::string code = {})
      : Error(message), status(status), field(std::move(field)), code(std::move(code)) {}

  int status;
  std::string field, code;
};

/// The client has left, or has neither sent nor taken anything for too long.
struct ClientGone : std::exception {};

/// One request and its response. Any call may throw `ClientGone`.
class Exchange {
public:
  virtual ~Exchange() = default;

  virtual std::string_view method() const = 0;
  /// Without the query.
  virtual std::string_view path() const = 0;
  /// Empty if it is absent.
  virtual std::string_view header(std::string_view name) const = 0;
  /// Refuses one that is past the limit.
  virtual std::string readBody() = 0;

  virtual void respond(int status, std::string_view type, std::string body) = 0;
  /// Sends a server-sent event. The first begins the response.
  virtual void sendEvent(std::string_view data) = 0;
  virtual bool isStreaming() const = 0;
  virtual void checkClient() = 0;
};

class HttpServer {
public:
  struct Handlers {
    std::function<void(Exchange &)> handle;
    std::function<void(Exchange &, const Refusal &)> refuse;
  };

  /// Takes the address at once. `host` is an IP address or `localhost`, and a port of 0 any free
  /// one.
  HttpServer(const std::string &host, uint16_t port, uint64_t mostBodyBytes);
  ~HttpServer();

  bool isLoopback() const;
  std::string url() const;

  /// Calls `onStart` once it listens, and serves until SIGINT, SIGTERM or `stop`. Then it calls
  /// `onStop`, which must make every handler return, and waits for them.
  void run(const Handlers &handlers, size_t mostConnections, const std::function<void()> &onStart,
           const std::function<void()> &onStop);
  /// From any thread.
  void stop();

private:
  struct Listener;
  std::unique_ptr<Listener> listener;
};

} // namespace tenon::server
