#include "compiler/hub/Http.h"

#include "runtime/Error.h"

#include <curl/curl.h>

#include <exception>
#include <memory>

namespace tenon::hub {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 300;

struct Receiver {
  const std::function<void(std::string_view)> &receive;
  /// An exception must not unwind through libcurl.
  std::exception_ptr failure;
};

size_t onData(char *data, size_t, size_t size, void *context) {
  auto &receiver = *static_cast<Receiver *>(context);
  try {
    receiver.receive({data, size});
    return size;
  } catch (...) {
    receiver.failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

} // namespace

void httpGet(const std::string &url, const std::string &token,
             const std::function<void(std::string_view)> &receive) {
  std::unique_ptr<CURL, void (*)(CURL *)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL *curl = handle.get();
  Receiver receiver{receive};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tenon");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, onData);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  if (!token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }

  CURLcode result = curl_easy_perform(curl);
  if (receiver.failure)
    std::rethrow_exception(receiver.failure);
  if (result == CURLE_OK)
    return;
  if (result != CURLE_HTTP_RETURNED_ERROR)
    fail("cannot fetch {}: {}", url, curl_easy_strerror(result));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  // The Hub does not tell a private model from one that does not exist.
  bool refused = status == 401 || status == 403 || status == 404;
  fail("cannot fetch {}: HTTP status {}{}", url, status,
       refused ? ". Check the name; a gated or private model needs HF_TOKEN" : "");
}

} // namespace tenon::hub
