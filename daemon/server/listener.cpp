#include "daemon/server/listener.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/address.hpp"

namespace gb {
namespace {

Fd new_socket() {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) throw_errno("cannot create a socket");
  return socket;
}

std::string path_of(const Fd& socket) {
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      address.sun_path[0] == 0)
    throw Error(Cause::bad_config, "the socket that was passed in has no path");
  return address.sun_path;
}

std::string checked(std::string path) {
  socket_address(path);
  return path;
}

void remove_if_stale(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw Error(Cause::failed, quote(path) + " exists and is not a socket");
  const sockaddr_un address = socket_address(path);
  if (connect(new_socket().get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    throw_taken(path);
  }
  if (errno != ECONNREFUSED || ::unlink(path.c_str()) != 0) throw_cannot_use(path, "--socket");
}

}  // namespace

Listener::Listener(const std::string& path, Fd inherited)
    : path_(inherited ? path_of(inherited) : checked(socket_to_listen(path))),
      inherited_(std::move(inherited)),
      lock_(path_, "--socket") {}

Listener::~Listener() {
  unlink();
}

Fd Listener::listen() {
  if (inherited_) return std::move(inherited_);
  remove_if_stale(path_);
  // Bound under another name first, so that nobody who sees the socket is turned away.
  const bool has_room = path_.size() + 1 < sizeof(sockaddr_un::sun_path);
  const std::string first_name = has_room ? path_ + "~" : path_;
  remove_if_stale(first_name);
  Fd socket = new_socket();
  const sockaddr_un address = socket_address(first_name);
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      chmod(first_name.c_str(), 0666) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
      rename(first_name.c_str(), path_.c_str()) != 0) {
    throw_cannot_use(path_, "--socket");
  }
  bound_ = true;
  return socket;
}

void Listener::unlink() {
  if (std::exchange(bound_, false)) ::unlink(path_.c_str());
}

}  // namespace gb
