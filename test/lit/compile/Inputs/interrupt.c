// Preloaded, this counts a program's changes to the file system. KILL_AT=N kills it before change N. FULL_AT=N fills
// the disk there: all later calls that need room fail. NO_EXCHANGE imitates a file system that cannot swap two names.
// SAVE_MEANWHILE is a command that runs before each such swap.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int kill_at, full_at, changes, allocations;

static int setting(const char* name) { return getenv(name) != NULL ? atoi(getenv(name)) : 0; }

__attribute__((constructor)) static void start(void) {
  kill_at = setting("KILL_AT");
  full_at = setting("FULL_AT");
  unsetenv("LD_PRELOAD");
}

static int fails(int needs_room) {
  if (++changes == kill_at) raise(SIGKILL);
  if (!needs_room || full_at == 0 || ++allocations < full_at) return 0;
  if (allocations == full_at) fputs("the disk is full\n", stderr);
  errno = ENOSPC;
  return 1;
}

/// Within the work folder, hundreds of names come and go that hold no new bytes. Every tenth counts.
static int naming_fails(const char* path, int needs_room) {
  static int unseen;
  const int is_full = full_at != 0 && allocations >= full_at;
  return (strstr(path, "/.smelt-work-") == NULL || is_full || unseen++ % 10 == 0) && fails(needs_room);
}

static int is_there(const char* path) { return access(path, F_OK) == 0; }

static int is_file(int file) {
  struct stat status;
  return fstat(file, &status) == 0 && S_ISREG(status.st_mode);
}

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int mkdir(const char* path, mode_t mode) {
  return !is_there(path) && naming_fails(path, 1) ? -1 : NEXT(mkdir)(path, mode);
}
int link(const char* from, const char* to) { return naming_fails(to, 1) ? -1 : NEXT(link)(from, to); }
int symlink(const char* from, const char* to) { return fails(1) ? -1 : NEXT(symlink)(from, to); }
int rename(const char* from, const char* to) { return fails(0) ? -1 : NEXT(rename)(from, to); }
int remove(const char* path) { return naming_fails(path, 0) ? -1 : NEXT(remove)(path); }

ssize_t write(int file, const void* bytes, size_t size) {
  return is_file(file) && fails(1) ? -1 : NEXT(write)(file, bytes, size);
}

int open(const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return (flags & O_CREAT) != 0 && fails(1) ? -1 : NEXT(open)(path, flags, mode);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  if (getenv("SAVE_MEANWHILE") != NULL && system(getenv("SAVE_MEANWHILE")) != 0) abort();
  errno = EINVAL;
  return fails(0) || setting("NO_EXCHANGE") ? -1 : NEXT(renameat2)(from_folder, from, to_folder, to, flags);
}
