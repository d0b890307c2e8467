// Preloaded into the program, to stand for a network file system: no locks and no hard links. With
// HANG_IF set, a sync never returns while the file of that name exists.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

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
  while (flag != NULL && access(flag, F_OK) == 0) sleep(1);
  return fdatasync(descriptor);
}
