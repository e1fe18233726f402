#include "daemon/server/listener.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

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

[[noreturn]] void cannot_use(const std::string& path) {
  const bool denied = errno == EACCES || errno == EROFS;
  throw_errno("cannot listen on " + quote(path) + (denied ? " (choose another with --socket)" : ""),
              denied ? Cause::denied : Cause::failed);
}

[[noreturn]] void already_served(const std::string& path) {
  throw Error(Cause::failed, "another daemon is already running on " + quote(path));
}

bool is_still_linked(const Fd& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 && status.st_nlink != 0;
}

void remove_if_stale(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw Error(Cause::failed, quote(path) + " exists and is not a socket");
  const sockaddr_un address = socket_address(path);
  if (connect(new_socket().get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    already_served(path);
  }
  if (errno != ECONNREFUSED || ::unlink(path.c_str()) != 0) cannot_use(path);
}

}  // namespace

Listener::Listener(std::string path) : path_(std::move(path)) {
  socket_address(path_);
  std::error_code ignored;  // opening the lock file says what is wrong
  if (const auto directory = std::filesystem::path(path_).parent_path();
      create_directories(directory, ignored)) {
    chmod(directory.c_str(), 0755);
  }
  // Again if the daemon before us removed the file between our opening and locking it.
  do {
    lock_ = Fd(open((path_ + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!lock_) cannot_use(path_);
    if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) already_served(path_);
  } while (!is_still_linked(lock_));
}

Listener::~Listener() {
  unlink();
  ::unlink((path_ + ".lock").c_str());
}

Fd Listener::listen() {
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
    cannot_use(path_);
  }
  bound_ = true;
  return socket;
}

void Listener::unlink() {
  if (std::exchange(bound_, false)) ::unlink(path_.c_str());
}

}  // namespace gb
