#include "runtime/server/Server.h"

#include "runtime/Hash.h"
#include "runtime/server/Replies.h"
#include "runtime/text/Regex.h"
#include "runtime/text/Unicode.h"

namespace tenon::server {
namespace {

constexpr std::string_view kJson = "application/json";

void refuse(Exchange &exchange, const Refusal &refusal) {
  auto orNull = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
  std::string body = dump({{"error",
                            {{"message", refusal.what()},
                             {"type", refusal.status >= 500   ? "server_error"
                                      : refusal.status == 429 ? "rate_limit_error"
                                                              : "invalid_request_error"},
                             {"param", orNull(refusal.field)},
                             {"code", orNull(refusal.code)}}}});
  if (exchange.isStreaming())
    exchange.sendEvent(body);
  else
    exchange.respond(refusal.status, kJson, body);
}

void route(Exchange &exchange, Engine &engine, const Served &served, std::time_t started) {
  // Clients escape the slash in a Hub name.
  std::string path = text::replaceAll(exchange.path(), "%2F", "/");
  auto is = [&](std::string_view method, std::string_view wanted) {
    if (path == wanted && exchange.method() != method)
      throw Refusal(405, std::format("{} takes only {}", path, method));
    return path == wanted;
  };
  auto describeModel = [&]() -> Json {
    return {{"id", served.name},
            {"object", "model"},
            {"created", started},
            {"owned_by", "tenon"},
            {"max_model_len", served.context}};
  };
  if (is("POST", "/v1/chat/completions") || is("POST", "/v1/completions")) {
    auto read = path == "/v1/completions" ? readTextRequest : readChatRequest;
    Completion request = read(parseBody(exchange.readBody()), served);
    complete(exchange, engine, served, request);
  } else if (is("GET", "/v1/models")) {
    exchange.respond(200, kJson,
                     dump({{"object", "list"}, {"data", Json::array({describeModel()})}}));
  } else if (is("GET", "/v1/models/" + served.name)) {
    exchange.respond(200, kJson, dump(describeModel()));
  } else if (is("GET", "/health")) {
    exchange.respond(200, kJson, R"({"status":"ok"})");
  } else if (is("GET", "/metrics")) {
    exchange.respond(200, "text/plain; version=0.0.4", engine.metrics());
  } else {
    throw Refusal(404, std::format("there is nothing at {:?}", path.substr(0, 200)));
  }
}

} // namespace

Server::Server(ServerOptions given)
    : options(std::move(given)), http(options.host, options.port, options.mostBodyBytes) {
  if (!http.isLoopback() && options.apiKey.empty() && !options.isOpen)
    fail("other machines can reach {}, so it needs an API key. Set TENON_API_KEY, or give "
         "--no-api-key to answer anyone.",
         options.host);
}

void Server::checkAccess(const Exchange &exchange) const {
  if (options.isOpen || exchange.path() == "/health")
    return;
  if (!options.apiKey.empty()) {
    // Comparing hashes takes a time that says nothing about the key.
    if (sha256Hex(exchange.header("Authorization")) != sha256Hex("Bearer " + options.apiKey))
      throw Refusal(401, "the API key is missing or wrong", "", "invalid_api_key");
    return;
  }
  // Any web page can make the user's browser send a request to loopback.
  static const text::Regex kLocal(
      R"(\A(?i)(https?://)?(localhost|127(\.\d+){3}|\[::1\])(:\d+)?\z)");
  for (const char *name : {"Host", "Origin"})
    if (std::string_view place = exchange.header(name);
        !place.empty() && !(std::ranges::all_of(place, isascii) && kLocal.find(place)))
      throw Refusal(
          403,
          std::format(
              "the header {} must name this machine's loopback, since the server has no API key",
              name));
}

void Server::run(Model &model, const StateFolder::Report &report) {
  Served served(model, options.name);
  Engine engine(model, options, report, [&] { http.stop(); });
  std::time_t started = std::time(nullptr);
  auto handle = [&](Exchange &exchange) {
    checkAccess(exchange);
    route(exchange, engine, served, started);
  };
  const Limits &limits = model.plan.limits;
  auto announce = [&] {
    if (!served.chat)
      report("warning: " + served.chat.error());
    report(std::format("Serving '{}' on {}, with a context of {} tokens, at {}", served.name,
                       model.device->name(), limits.context, http.url()));
  };
  // Clients keep idle connections open, so there is room for many more than requests.
  http.run({handle, refuse}, 2 * (limits.sequences + options.queue) + 64, announce,
           [&] { engine.stop(); });
  engine.rethrow();
}

} // namespace tenon::server
