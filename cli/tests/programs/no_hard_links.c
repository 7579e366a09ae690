/* Refuses hard links, as SELinux does on Android. */
#include <errno.h>

int linkat(void) { return errno = EACCES, -1; }
