#include "daemon/ipc/listener.hpp"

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

void remove_if_stale(const std::string& path, const PathLock& lock) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw Error(Cause::failed, quote(path) + " exists and is not a socket");
  const sockaddr_un address = socket_address(path);
  if (connect(new_socket().get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    lock.fail_as_taken();
  }
  if (errno != ECONNREFUSED || ::unlink(path.c_str()) != 0) lock.fail();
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
  return inherited_ && lstat(path_.c_str(), &file_) == 0 ? std::move(inherited_) : bind();
}

Fd Listener::renew() {
  lock_.renew();
  return names_file(path_, file_) ? Fd() : bind();
}

Fd Listener::bind() {
  remove_if_stale(path_, lock_);
  // Bound under another name first, so that nobody who sees the socket is turned away.
  const bool has_room = path_.size() + 1 < sizeof(sockaddr_un::sun_path);
  const std::string first_name = has_room ? path_ + "~" : path_;
  remove_if_stale(first_name, lock_);
  Fd socket = new_socket();
  const sockaddr_un address = socket_address(first_name);
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) lock_.fail();
  // It admits whom the old one did, or else fewer.
  const bool has_group = chown(first_name.c_str(), -1, file_.st_gid) == 0;
  if (chmod(first_name.c_str(),
            file_.st_mode & (has_group || (file_.st_mode & S_IWOTH) != 0 ? 0777 : 0700)) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0 || lstat(first_name.c_str(), &file_) != 0 ||
      rename(first_name.c_str(), path_.c_str()) != 0)
    lock_.fail();
  is_ours_ = true;
  return socket;
}

void Listener::unlink() {
  if (std::exchange(is_ours_, false) && names_file(path_, file_)) ::unlink(path_.c_str());
}

}  // namespace gb
