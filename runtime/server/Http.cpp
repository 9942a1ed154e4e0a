#include "runtime/server/Http.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <poll.h>

#include <list>
#include <thread>

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;
using namespace std::chrono_literals;

namespace tenon::server {
namespace {

/// For one read or write, and for the next request.
constexpr auto kPatience = 60s;

class Connection final : public Exchange {
public:
  Connection(tcp::socket socket, uint64_t mostBodyBytes) : mostBodyBytes(mostBodyBytes) {
    tcp protocol = socket.local_endpoint().protocol();
    stream.socket().assign(protocol, socket.release());
    stream.socket().set_option(tcp::no_delay(true));
  }

  void serve(const HttpServer::Handlers &handlers) {
    try {
      while (serveOne(handlers)) {
      }
      // Closing with unread bytes would reset the connection, and lose the response.
      beast::error_code error;
      stream.socket().shutdown(tcp::socket::shutdown_send, error);
      for (stream.expires_after(1s); !error;)
        error = await([&](auto done) { stream.async_read_some(buffer.prepare(65536), done); });
    } catch (const ClientGone &) {
    }
    stream.close();
    isOver = true;
  }

  /// From any thread: the next request is never read.
  void interrupt() {
    asio::post(context, [this] {
      beast::error_code closedAlready;
      stream.socket().shutdown(tcp::socket::shutdown_receive, closedAlready);
    });
  }

  std::string_view method() const override { return parser->get().method_string(); }
  std::string_view path() const override {
    std::string_view target = parser->get().target();
    return target.substr(0, target.find('?'));
  }
  std::string_view header(std::string_view name) const override { return parser->get()[name]; }

  std::string readBody() override {
    if (beast::iequals(header("Expect"), "100-continue") && !parser->is_done())
      write("HTTP/1.1 100 Continue\r\n\r\n");
    stream.expires_after(kPatience);
    if (!parser->is_done())
      check(await([&](auto done) { http::async_read(stream, buffer, *parser, done); }));
    return std::move(parser->get().body());
  }

  void respond(int status, std::string_view type, std::string body) override {
    http::response<http::string_body> response = startResponse(status, type);
    if (status == 429 || status == 503)
      response.set(http::field::retry_after, "1");
    if (status == 401)
      response.set(http::field::www_authenticate, "Bearer");
    response.content_length(body.size());
    write((std::ostringstream() << response.base()).str() + (method() == "HEAD" ? "" : body));
  }

  void sendEvent(std::string_view data) override {
    std::string text = std::format("data: {}\n\n", data);
    if (isChunked())
      text = std::format("{:x}\r\n{}\r\n", text.size(), text);
    if (!std::exchange(streaming, true)) {
      http::response<http::string_body> response = startResponse(200, "text/event-stream");
      response.set(http::field::cache_control, "no-cache");
      response.chunked(isChunked());
      text.insert(0, (std::ostringstream() << response.base()).str());
    }
    write(text);
  }

  bool isStreaming() const override { return streaming; }

  void checkClient() override {
    pollfd watched{.fd = stream.socket().native_handle(), .events = POLLRDHUP};
    if (poll(&watched, 1, 0) > 0)
      throw ClientGone();
  }

  std::atomic<bool> isOver = false;

private:
  /// Returns whether another request may follow.
  bool serveOne(const HttpServer::Handlers &handlers) {
    parser.emplace().body_limit(mostBodyBytes);
    streaming = false;
    try {
      stream.expires_after(kPatience);
      check(await([&](auto done) { http::async_read_header(stream, buffer, *parser, done); }));
      handlers.handle(*this);
    } catch (const ClientGone &) {
      throw;
    } catch (const Refusal &refusal) {
      handlers.refuse(*this, refusal);
    } catch (const std::exception &error) {
      handlers.refuse(*this, {500, messageOf(error)});
    }
    if (streaming && isChunked())
      write("0\r\n\r\n");
    return keepsAlive();
  }

  bool isChunked() const { return parser->get().version() > 10; }
  bool keepsAlive() const { return parser->is_done() && isChunked() && parser->keep_alive(); }

  http::response<http::string_body> startResponse(int status, std::string_view type) const {
    http::response<http::string_body> response(http::int_to_status(status), 11);
    response.set(http::field::content_type, type);
    response.keep_alive(keepsAlive());
    return response;
  }

  /// Only Beast's asynchronous calls can time out.
  beast::error_code await(const auto &start) {
    beast::error_code result;
    start([&](beast::error_code error, size_t) { result = error; });
    context.restart();
    context.run();
    return result;
  }

  void check(beast::error_code error) const {
    if (error == http::error::body_limit)
      throw Refusal(413,
                    std::format("the body is larger than the limit of {} bytes", mostBodyBytes));
    if (error == http::error::header_limit)
      throw Refusal(431, "the headers are too large");
    bool isMalformed = error.category() == make_error_code(http::error::bad_method).category() &&
                       error != http::error::end_of_stream && error != http::error::partial_message;
    if (isMalformed)
      throw Refusal(400, "this is not valid HTTP: " + error.message());
    if (error)
      throw ClientGone();
  }

  void write(std::string_view bytes) {
    stream.expires_after(kPatience);
    if (await([&](auto done) { asio::async_write(stream, asio::buffer(bytes), done); }))
      throw ClientGone();
  }

  uint64_t mostBodyBytes;
  asio::io_context context{1};
  beast::basic_stream<tcp, asio::io_context::executor_type> stream{context.get_executor()};
  beast::flat_buffer buffer;
  std::optional<http::request_parser<http::string_body>> parser;
  bool streaming = false;
};

} // namespace

struct HttpServer::Listener {
  uint64_t mostBodyBytes;
  asio::io_context context;
  tcp::acceptor acceptor{context};
};

HttpServer::HttpServer(const std::string &host, uint16_t port, uint64_t mostBodyBytes)
    : listener(std::make_unique<Listener>(mostBodyBytes)) {
  beast::error_code error;
  tcp::endpoint endpoint(asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error),
                         port);
  if (error)
    fail("cannot listen on '{}': it is not an IP address", host);
  try {
    listener->acceptor.open(endpoint.protocol());
    listener->acceptor.set_option(tcp::acceptor::reuse_address(true));
    listener->acceptor.bind(endpoint);
  } catch (const boost::system::system_error &failure) {
    fail("cannot listen on port {} of {}: {}", port, host, failure.code().message());
  }
}

HttpServer::~HttpServer() = default;

bool HttpServer::isLoopback() const {
  return listener->acceptor.local_endpoint().address().is_loopback();
}

std::string HttpServer::url() const {
  return (std::ostringstream() << "http://" << listener->acceptor.local_endpoint()).str();
}

void HttpServer::stop() { listener->context.stop(); }

void HttpServer::run(const Handlers &handlers, size_t mostConnections,
                     const std::function<void()> &onStart, const std::function<void()> &onStop) {
  struct Served {
    std::unique_ptr<Connection> connection;
    std::jthread thread;
  };
  std::list<Served> served;
  Handlers busy{[](Exchange &) { throw Refusal(503, "the server has too many connections"); },
                handlers.refuse};
  std::function<void(beast::error_code, tcp::socket)> accept = [&](beast::error_code error,
                                                                   tcp::socket socket) {
    served.remove_if([](const Served &one) { return one.connection->isOver.load(); });
    try {
      // Far past the limit, a connection is not even told why it is closed.
      if (!error && served.size() < 2 * mostConnections) {
        auto connection = std::make_unique<Connection>(std::move(socket), listener->mostBodyBytes);
        std::jthread thread(&Connection::serve, connection.get(),
                            std::cref(served.size() < mostConnections ? handlers : busy));
        served.emplace_back(std::move(connection), std::move(thread));
      }
    } catch (const std::exception &) {
      error = asio::error::no_descriptors;
    }
    // Out of descriptors or threads, which other connections will give back.
    if (error)
      std::this_thread::sleep_for(10ms);
    listener->acceptor.async_accept(accept);
  };
  {
    asio::signal_set signals(listener->context, SIGINT, SIGTERM);
    signals.async_wait([&](beast::error_code, int) { stop(); });
    listener->acceptor.listen();
    listener->acceptor.async_accept(accept);
    onStart();
    listener->context.run();
  }
  listener->acceptor.close();
  onStop();
  for (Served &one : served)
    one.connection->interrupt();
}

} // namespace tenon::server
