/* Runs a model's frames from C: bench_model MODEL FRAMES
 *
 * Its result's calls are how often the library allocated in them. With EXPORTED it has the model's export in
 * place of the library, which makes nothing but the OpenCL calls, and MODEL is that folder. */
#define _GNU_SOURCE
#include "result.h"

#include <link.h>
#include <string.h>

/* As many as the program in Python runs before it starts its clock, and has to choose from. */
enum { WARM_UP = 4 };

#define REQUIRE(call) ((call) ? (fprintf(stderr, "%s\n", ERROR(model)), exit(1)) : (void)0)

static int64_t allocations;

#ifdef EXPORTED
#include "model.h"
#define ERROR model_error

enum { FLOATS = MODEL_COUNT_in0 };
static struct model *model;

static size_t load(const char *path) {
    REQUIRE(model_init(&model, path, NULL));
    return FLOATS;
}

static void step(const float *frame) {
    static float result[MODEL_COUNT_out0];
    REQUIRE(model_step(model, frame, result));
}
#else
#include <gputape_model.h>
#define ERROR gputape_model_error

static gputape_model *model;
static size_t size;
/* Where the library's code is. */
static uintptr_t code, code_size;

static int find_code(struct dl_phdr_info *object, size_t unused, void *nothing) {
    for (int i = 0; strstr(object->dlpi_name, "gputape_model") && i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_flags & PF_X)
            code = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr, code_size = object->dlpi_phdr[i].p_memsz;
    return 0;
}

#define COUNTED(name, parameters, arguments)                                                       \
    void *__libc_##name parameters;                                                                \
    void *name parameters {                                                                        \
        if ((uintptr_t)__builtin_return_address(0) - code < code_size)                             \
            allocations++;                                                                         \
        return __libc_##name arguments;                                                            \
    }
COUNTED(malloc, (size_t bytes), (bytes))
COUNTED(calloc, (size_t count, size_t bytes), (count, bytes))
COUNTED(realloc, (void *old, size_t bytes), (old, bytes))

static size_t load(const char *path) {
    dl_iterate_phdr(find_code, NULL);
    REQUIRE(gputape_model_open(path, NULL, &model));
    if (!allocations)
        exit((fputs("the library's allocations are not counted\n", stderr), 1));
    return (size = gputape_model_input_port(model, 0)->size) / sizeof(float);
}

static void step(const float *frame) {
    REQUIRE(gputape_model_set_input(model, "in0", size, frame) || gputape_model_step(model));
}
#endif

int main(int argc, char **argv) {
    size_t floats = load(argv[1]);
    float *frames = malloc(WARM_UP * floats * sizeof *frames);
    for (size_t i = 0; i < WARM_UP * floats; i++)
        frames[i] = (float)(2 * drand48() - 1);
    step(frames);
    allocations = 0;
    for (int i = 1; i < WARM_UP; i++)
        step(frames + i * floats);
    int64_t start = now();
    for (long i = 0, count = atol(argv[2]); i < count; i++)
        step(frames + i % WARM_UP * floats);
    return report((struct result){now() - start, allocations});
}
