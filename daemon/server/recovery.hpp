// Puts what the last daemon granted back on the books, before anything new is asked. Whatever is recorded
// is honoured, even beyond today's limits; only what belonged to processes that have ended is left out.
#pragma once

#include "daemon/server/service.hpp"

namespace gb {

// Afterwards the journal describes this daemon.
Task<> recover(Service& service, journal::Records records);

}  // namespace gb
