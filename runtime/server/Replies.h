#pragma once

#include "runtime/server/Requests.h"

namespace tenon::server {

/// Has the engine carry out the request, and sends its tokens as OpenAI's API does.
void complete(Exchange &exchange, Engine &engine, const Served &served, const Completion &request);

} // namespace tenon::server
