// Preloaded into the program, to stand for a network file system: no locks and no hard links.
//
// With HANG_IF set, a sync never returns while the file of that name exists, and the first to
// wait puts a byte in it.
//
// With FAIL_UNDER set to a folder, it counts the changes there: each new folder, each rename, and
// the first write to each file, or with EVERY_WRITE each write. Those from number FAIL_FROM to
// FAIL_TO find the disk full, or with FAIL_BY_KILL kill the process. It says so on standard error.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) (__extension__(__typeof__(&name)) dlsym(RTLD_NEXT, #name))

int flock(int descriptor, int operation) {
  (void)descriptor, (void)operation;
  return errno = ENOLCK, -1;
}

int link(const char* from, const char* to) {
  (void)from, (void)to;
  return errno = EPERM, -1;
}

int fsync(int descriptor) {
  const char* flag = getenv("HANG_IF");
  while (flag != NULL && truncate(flag, 1) == 0) sleep(1);
  return fdatasync(descriptor);
}

static bool change_fails(const char* path) {
  static atomic_long changes;
  const char* folder = getenv("FAIL_UNDER");
  if (folder == NULL || strncmp(path, folder, strlen(folder)) != 0) return false;
  const long number = ++changes;
  if (number < atol(getenv("FAIL_FROM")) || number > atol(getenv("FAIL_TO"))) return false;
  fprintf(stderr, "faulty disk: change %ld fails, of %s\n", number, path);
  if (getenv("FAIL_BY_KILL") != NULL) raise(SIGKILL);
  return errno = ENOSPC, true;
}

static bool write_fails(int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return false;
  if (status.st_size > 0 && getenv("EVERY_WRITE") == NULL) return false;
  char name[64];
  char path[PATH_MAX] = "";
  snprintf(name, sizeof name, "/proc/self/fd/%d", descriptor);
  return readlink(name, path, sizeof path - 1) > 0 && change_fails(path);
}

int mkdir(const char* path, mode_t mode) {
  return change_fails(path) ? -1 : REAL(mkdir)(path, mode);
}

int rename(const char* from, const char* to) {
  return change_fails(to) ? -1 : REAL(rename)(from, to);
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  return write_fails(descriptor) ? -1 : REAL(write)(descriptor, bytes, count);
}

ssize_t writev(int descriptor, const struct iovec* parts, int count) {
  return write_fails(descriptor) ? -1 : REAL(writev)(descriptor, parts, count);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t at) {
  return write_fails(descriptor) ? -1 : REAL(pwrite)(descriptor, bytes, count, at);
}

ssize_t pwrite64(int descriptor, const void* bytes, size_t count, off64_t at) {
  return write_fails(descriptor) ? -1 : REAL(pwrite64)(descriptor, bytes, count, at);
}

ssize_t sendfile(int descriptor, int source, off_t* at, size_t count) {
  return write_fails(descriptor) ? -1 : REAL(sendfile)(descriptor, source, at, count);
}
