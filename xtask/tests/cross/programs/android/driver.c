/* A vendor's libOpenCL.so that computes, by sending each call to server.c. It has buffers, programs
 * from source, kernels and events, for one thread. Every transfer blocks, and a map is a copy. */
#include "wire.h"
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

typedef uint64_t word;

static word forward(const char *name, const struct argument *arguments) {
    static int server, process;
    if (process != getpid()) {
        struct sockaddr_un address = {AF_UNIX, SOCKET_PATH};
        process = getpid(), server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(server, (void *)&address, sizeof address) != 0)
            abort();
    }
    struct call call = {0};
    word result;
    strcpy(call.name, name);
    for (int i = 0; i < MAX_ARGS; i++)
        if (arguments[i].word)
            call.arguments[i] = arguments[i];
    send_all(server, &call, sizeof call);
    for (struct argument *it = call.arguments; it < call.arguments + MAX_ARGS; it++)
        send_all(server, (void *)it->word, it->size);
    if (!receive_all(server, &result, sizeof result))
        abort();
    for (struct argument *it = call.arguments; it < call.arguments + MAX_ARGS; it++)
        if (it->flags & OUT)
            receive_all(server, (void *)it->word, it->size);
    return result;
}

/* Every function has the parameters a to j. */
#define FUNCTION(name) word name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j)
#define CALL(name, ...) forward(#name, (struct argument[MAX_ARGS]){__VA_ARGS__})
#define FORWARD(name, ...) FUNCTION(name) { return CALL(name, __VA_ARGS__); }

#define READS(pointer, size) {(word)(pointer), size, IN}
#define WRITES(pointer, size) {(word)(pointer), size, OUT}
#define TEXT(pointer) READS(pointer, pointer ? strlen((char *)pointer) : 0)
#define WORDS(count, pointer) READS(pointer, 8 * (uint32_t)(count))
#define STATUS(pointer) WRITES(pointer, 4)
#define ANSWER(room, value, size) {room}, WRITES(value, room), WRITES(size, 8)
#define EVENTS(count, list, event) {count}, WORDS(count, list), WRITES(event, 8)
#define OBJECT(type) FORWARD(clRetain##type, {a}) FORWARD(clRelease##type, {a}) QUERY(type)
#define QUERY(type) FORWARD(clGet##type##Info, {a}, {b}, ANSWER(c, d, e))
#define QUERY_OF_TWO(type) FORWARD(clGet##type##Info, {a}, {b}, {c}, ANSWER(d, e, f))

OBJECT(Device) OBJECT(Context) OBJECT(CommandQueue) OBJECT(MemObject) OBJECT(Program) OBJECT(Kernel)
OBJECT(Event) QUERY(Platform) QUERY(EventProfiling)
QUERY_OF_TWO(ProgramBuild) QUERY_OF_TWO(KernelWorkGroup) QUERY_OF_TWO(KernelArg)

FORWARD(clGetPlatformIDs, {a}, WRITES(b, 8 * (uint32_t)a), WRITES(c, 4))
FORWARD(clGetDeviceIDs, {a}, {b}, {c}, WRITES(d, 8 * (uint32_t)c), WRITES(e, 4))
FORWARD(clCreateContext, {0}, {b}, WORDS(b, c), {0}, {0}, STATUS(f))
FORWARD(clCreateCommandQueue, {a}, {b}, {c}, STATUS(d))
FORWARD(clCreateBuffer, {a}, {b}, {c}, READS(d, c), STATUS(e))
FORWARD(clBuildProgram, {a}, {b}, WORDS(b, c), TEXT(d))
FORWARD(clCreateKernel, {a}, TEXT(b), STATUS(c))
FORWARD(clSetKernelArg, {a}, {b}, {c}, READS(d, c))
FORWARD(clEnqueueNDRangeKernel, {a}, {b}, {c}, WORDS(c, d), WORDS(c, e), WORDS(c, f), EVENTS(g, h, i))
FORWARD(clEnqueueReadBuffer, {a}, {b}, {1}, {d}, {e}, WRITES(f, e), EVENTS(g, h, i))
FORWARD(clEnqueueWriteBuffer, {a}, {b}, {1}, {d}, {e}, READS(f, e), EVENTS(g, h, i))
FORWARD(clEnqueueCopyBuffer, {a}, {b}, {c}, {d}, {e}, {f}, EVENTS(g, h, i))
FORWARD(clEnqueueFillBuffer, {a}, {b}, READS(c, d), {d}, {e}, {f}, EVENTS(g, h, i))
FORWARD(clEnqueueMarkerWithWaitList, {a}, EVENTS(b, c, d))
FORWARD(clWaitForEvents, {a}, WORDS(a, b))
FORWARD(clFlush, {a})

/* Without -Bsymbolic, an injected library gets this call of the driver's own export. */
FUNCTION(clFinish) { return (int)clFlush(a, b, c, d, e, f, g, h, i, j) ?: CALL(clFinish, {a}); }

FUNCTION(clGetExtensionFunctionAddress) { return 0; }
FUNCTION(clGetExtensionFunctionAddressForPlatform) { return 0; }

/* One that gputape does not know. */
double clHalveACME(double number) { return number / 2; }

FUNCTION(clCreateProgramWithSource) {
    char *text = NULL, **parts = (char **)c;
    word size = 0, *lengths = (word *)d;
    for (uint32_t part = 0; part < (uint32_t)b; part++) {
        word length = lengths && lengths[part] ? lengths[part] : strlen(parts[part]);
        text = realloc(text, size + length);
        memcpy(text + size, parts[part], length);
        size += length;
    }
    word program = CALL(clCreateProgramWithSource, {a}, {1}, {(word)text, size, IN | BOXED}, {0}, STATUS(e));
    free(text);
    return program;
}

struct map {
    word offset, size;
    char bytes[];
};

FUNCTION(clEnqueueMapBuffer) {
    struct map *map = malloc(sizeof *map + f);
    map->offset = e, map->size = f;
    int status = CALL(clEnqueueReadBuffer, {a}, {b}, {1}, {e}, {f}, WRITES(map->bytes, f), EVENTS(g, h, i));
    if (j)
        *(int *)j = status;
    return status ? 0 : (word)map->bytes;
}

FUNCTION(clEnqueueUnmapMemObject) {
    struct map *map = (struct map *)c - 1;
    word status = CALL(clEnqueueWriteBuffer, {a}, {b}, {1}, {map->offset}, {map->size},
                       READS(c, map->size), EVENTS(d, e, f));
    free(map);
    return status;
}
