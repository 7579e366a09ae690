/* `server SOCKET` makes the calls of driver.c on the machine's OpenCL, in one process for each client. */
#include "wire.h"
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static int serve_one(int client, void *opencl) {
    struct call call;
    void *copies[MAX_ARGS] = {0};
    uint64_t words[MAX_ARGS];
    if (!receive_all(client, &call, sizeof call))
        return 0;
    for (int i = 0; i < MAX_ARGS; i++) {
        struct argument it = call.arguments[i];
        if (it.flags && !receive_all(client, copies[i] = calloc(1, it.size + 1), it.size))
            return 0;
        words[i] = it.flags & BOXED ? (uint64_t)&copies[i] : it.flags ? (uint64_t)copies[i] : it.word;
    }
    uint64_t (*function)() = dlsym(opencl, call.name);
    uint64_t result = function(words[0], words[1], words[2], words[3], words[4], words[5], words[6],
                               words[7], words[8], words[9]);
    send_all(client, &result, sizeof result);
    for (int i = 0; i < MAX_ARGS; free(copies[i++]))
        if (call.arguments[i].flags & OUT)
            send_all(client, copies[i], call.arguments[i].size);
    return 1;
}

int main(int count, char **words) {
    struct sockaddr_un address = {AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client;
    strncpy(address.sun_path, words[count - 1], sizeof address.sun_path - 1);
    if (bind(listener, (void *)&address, sizeof address) != 0 || listen(listener, 8) != 0)
        return 1;
    signal(SIGCHLD, SIG_IGN);
    while ((client = accept(listener, NULL, NULL)) >= 0) {
        if (fork() == 0) {
            signal(SIGCHLD, SIG_DFL);
            for (void *opencl = dlopen("libOpenCL.so.1", RTLD_NOW); serve_one(client, opencl);) {
            }
            _exit(0);
        }
        close(client);
    }
}
