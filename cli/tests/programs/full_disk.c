/* A preload under which no file in the folder $TEST_FULL can be written. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_full(int fd) {
    char link[32], path[4096] = "";
    const char *folder = getenv("TEST_FULL");
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder)))
        return 0;
    errno = ENOSPC;
    return 1;
}

ssize_t write(int fd, const void *bytes, size_t len) {
    return is_full(fd) ? -1 : syscall(SYS_write, fd, bytes, len);
}

ssize_t pwrite64(int fd, const void *bytes, size_t len, off64_t at) {
    return is_full(fd) ? -1 : syscall(SYS_pwrite64, fd, bytes, len, at);
}

int posix_fallocate(int fd, off_t at, off_t len) {
    return is_full(fd) || syscall(SYS_fallocate, fd, 0, at, len) ? errno : 0;
}
