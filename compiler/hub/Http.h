#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tenon::hub {

/// Passes the body at `url` to `receive`, piece by piece. `token` may be empty, and is not sent to
/// other hosts that the request is redirected to.
void httpGet(const std::string &url, const std::string &token,
             const std::function<void(std::string_view)> &receive);

} // namespace tenon::hub
