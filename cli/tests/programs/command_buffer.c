/* A command buffer with every kind of command and one kernel, enqueued twice. Version 0.9.5 of the
 * extension gave each command a `properties` parameter, so the signatures are spelt out here. */
#include "common.h"

static void *commands;
static int has_properties;
static cl_uint last, recorded;

/* Records a command after the previous one. `types` lists its own parameters' types. */
#define LIST(...) __VA_ARGS__
#define TAIL_TYPES cl_uint, const cl_uint *, cl_uint *, void *
#define COMMAND(name, types, ...)                                                                  \
    do {                                                                                           \
        cl_uint previous = last, count = recorded++ > 0, *after = count ? &previous : NULL;        \
        void *function = extension(name);                                                          \
        if (has_properties || strstr(name, "NDRange"))                                             \
            OK(((cl_int(*)(void *, void *, void *, LIST types TAIL_TYPES))function)(               \
                commands, NULL, NULL, ##__VA_ARGS__, count, after, &last, NULL));                  \
        else                                                                                       \
            OK(((cl_int(*)(void *, void *, LIST types TAIL_TYPES))function)(                       \
                commands, NULL, ##__VA_ARGS__, count, after, &last, NULL));                        \
    } while (0)

typedef const size_t *xyz;

static cl_version extension_version(void) {
    cl_name_version all[256];
    size_t size = 0;
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof all, all, &size);
    for (size_t i = 0; i < size / sizeof *all; i++)
        if (strcmp(all[i].name, "cl_khr_command_buffer") == 0)
            return all[i].version;
    return 0;
}

static void call(const char *name) { OK(((cl_int(*)(void *))extension(name))(commands)); }

int main(void) {
    start();
    NEED_EXTENSION("cl_khr_command_buffer");
    has_properties = extension_version() >= CL_MAKE_VERSION(0, 9, 5);
    printf("properties parameter: %s\n", has_properties ? "yes" : "no");
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *) =
        extension("clCreateCommandBufferKHR");
    commands = MAKE(create, 1, &queue, NULL);

    cl_uint model[WORDS], word = 77, colour[] = {1, 2, 3, 4};
    cl_mem in = empty_buffer(BYTES), data = empty_buffer(BYTES), out = empty_buffer(BYTES);
    cl_mem first = image_2d(0, 8, 8, 0, NULL), second = image_2d(0, 8, 8, 0, NULL);
    xyz zero = XYZ(0, 0, 0), whole = XYZ(8, 8, 1);
    COMMAND("clCommandCopyBufferKHR", (cl_mem, cl_mem, size_t, size_t, size_t, ), in, data, 0, 0,
            BYTES);
    COMMAND("clCommandFillBufferKHR", (cl_mem, void *, size_t, size_t, size_t, ), data, &word, 4, 0,
            4);
    SET_ARG(advance, 0, data);
    SET_ARG(advance, 1, 5u);
    COMMAND("clCommandNDRangeKernelKHR", (cl_kernel, cl_uint, xyz, xyz, xyz, ), advance, 1, NULL,
            XYZ(WORDS, 1, 1), NULL);
    /* The command keeps the arguments that the kernel had when it was recorded, except on
     * PoCL 3.1, which takes them when the buffer is enqueued. */
    if (has_properties)
        SET_ARG(advance, 1, 999u);
    COMMAND("clCommandBarrierWithWaitListKHR", ());
    COMMAND("clCommandCopyBufferToImageKHR", (cl_mem, cl_mem, size_t, xyz, xyz, ), data, first, 0,
            zero, whole);
    COMMAND("clCommandFillImageKHR", (cl_mem, void *, xyz, xyz, ), first, colour, XYZ(1, 0, 0),
            XYZ(1, 1, 1));
    COMMAND("clCommandCopyImageKHR", (cl_mem, cl_mem, xyz, xyz, xyz, ), first, second, zero, zero,
            whole);
    COMMAND("clCommandCopyImageToBufferKHR", (cl_mem, cl_mem, xyz, xyz, size_t, ), second, data,
            zero, whole, 0);
    COMMAND("clCommandCopyBufferRectKHR",
            (cl_mem, cl_mem, xyz, xyz, xyz, size_t, size_t, size_t, size_t, ), data, out, zero, zero,
            XYZ(32, 8, 1), 0, 0, 0, 0);
    call("clFinalizeCommandBufferKHR");
    call("clRetainCommandBufferKHR");
    call("clReleaseCommandBufferKHR");

    cl_int (*enqueue)(cl_uint, cl_command_queue *, void *, cl_uint, cl_event *, cl_event *) =
        extension("clEnqueueCommandBufferKHR");
    for (cl_uint seed = 1; seed <= 2; seed++) {
        cl_event done;
        pattern(model, WORDS, seed);
        OK(clEnqueueWriteBuffer(queue, in, CL_TRUE, 0, BYTES, model, 0, NULL, NULL));
        OK(enqueue(0, NULL, commands, 0, NULL, &done));
        OK(clWaitForEvents(1, &done));
        model[0] = word;
        advance_on_host(model, WORDS, 5);
        model[1] = 0x04030201;
        verify_buffer("commands", out, model, BYTES);
        OK(clFinish(queue));
    }
    call("clReleaseCommandBufferKHR");
}
