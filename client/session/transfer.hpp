// Moves bytes to and from a buffer through a connection's window. The window is used in slots, so that the
// caller works on one piece while the daemon moves another.
#pragma once

#include "client/session/session.hpp"

namespace gb {

// Is given each piece of the range in turn, to fill or to take.
using PieceHandler = std::function<void(std::span<std::byte> piece)>;

enum class Direction : std::uint8_t { upload, download };

// It checks the whole range before it moves anything.
void transfer(Direction direction, ClientSession& session, const message::Claim& buffer, Bytes offset,
              Bytes size, const PieceHandler& handle);

}  // namespace gb
