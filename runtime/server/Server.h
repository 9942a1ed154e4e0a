// An OpenAI-compatible server for one model.
#pragma once

#include "runtime/server/Engine.h"
#include "runtime/server/Http.h"

namespace tenon::server {

struct ServerOptions : EngineOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  /// The model's, in requests.
  std::string name;
  std::string apiKey;
  /// Whether to answer anyone who can reach it, though there is no key.
  bool isOpen = false;
  uint64_t mostBodyBytes = 16 * kMebibyte;
};

class Server {
public:
  /// Takes the address, so that a wrong one is found before the model is loaded.
  explicit Server(ServerOptions options);

  /// Until SIGINT or SIGTERM. `report` gets lines for the operator.
  void run(Model &model, const StateFolder::Report &report);

private:
  void checkAccess(const Exchange &exchange) const;

  ServerOptions options;
  HttpServer http;
};

} // namespace tenon::server
