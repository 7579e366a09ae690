/* One OpenCL call on its way from driver.c, under QEMU, to server.c, which has the machine's own driver. */
#pragma once
#include <stdint.h>
#include <unistd.h>

#define SOCKET_PATH "/dev/socket/opencl"
#define MAX_ARGS 10

/* With any of these, the argument's bytes follow the call. The server sends an OUT's back. */
enum { IN = 1, OUT = 2, /* The driver gets the address of a pointer to them. */ BOXED = 4 };

struct argument {
    uint64_t word, size, flags;
};

struct call {
    char name[48];
    struct argument arguments[MAX_ARGS];
};

/* Each says whether it moved everything. */
#define MOVE(name, function)                                                                       \
    static inline int name(int socket, void *bytes, uint64_t size) {                               \
        for (long moved = 0; size; size -= moved, bytes = (char *)bytes + moved)                   \
            if ((moved = function(socket, bytes, size)) <= 0)                                      \
                return 0;                                                                          \
        return 1;                                                                                  \
    }
MOVE(send_all, write)
MOVE(receive_all, read)
