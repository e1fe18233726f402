// Preloaded, it makes the user database hang as one on a dead LDAP server does. While the file in
// $FAKE_USER_DATABASE_HANGS exists, a lookup appends a line to it and blocks; then it gets the real answer.
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace {

void hang_while_told_to() {
  const char* path = secure_getenv("FAKE_USER_DATABASE_HANGS");
  const int file = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
  if (file < 0) return;
  if (write(file, "\n", 1) != 1) std::abort();
  close(file);
  while (access(path, F_OK) == 0) usleep(10'000);
}

template <class... Arguments>
int look_up(const char* function, Arguments... arguments) {
  hang_while_told_to();
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_NEXT, function))(arguments...);
}

}  // namespace

#define FAKE_EXPORT extern "C" [[gnu::visibility("default")]] int

FAKE_EXPORT getpwuid_r(uid_t uid, passwd* resultbuf, char* buffer, size_t buflen, passwd** result) {
  return look_up("getpwuid_r", uid, resultbuf, buffer, buflen, result);
}

FAKE_EXPORT getpwnam_r(const char* name, passwd* resultbuf, char* buffer, size_t buflen, passwd** result) {
  return look_up("getpwnam_r", name, resultbuf, buffer, buflen, result);
}

FAKE_EXPORT getgrgid_r(gid_t gid, group* resultbuf, char* buffer, size_t buflen, group** result) {
  return look_up("getgrgid_r", gid, resultbuf, buffer, buflen, result);
}

FAKE_EXPORT getgrnam_r(const char* name, group* resultbuf, char* buffer, size_t buflen, group** result) {
  return look_up("getgrnam_r", name, resultbuf, buffer, buflen, result);
}
