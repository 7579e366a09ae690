/* The same twelve calls, each made once, however the loader is reached. Built with -DLINKED it
 * links the loader; otherwise it opens LIBRARY: `ways_in plain|deepbind|global|twice LIBRARY`. */
#include "common.h"
#include <dlfcn.h>

#ifdef LINKED
#define CL(name) name
#else
static void *loader;
#define CL(name) ((__typeof__(name) *)dlsym(loader, #name))
#endif

void twelve_calls(void) {
    const char *source = COMMON_SOURCE;
    cl_uint model[WORDS], got[WORDS], add = 5;
    pattern(model, WORDS, 1);
    OK(CL(clGetPlatformIDs)(1, &platform, NULL));
    OK(CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = MAKE(CL(clCreateContext), NULL, 1, &device, NULL, NULL);
    queue = MAKE(CL(clCreateCommandQueue), context, device, 0);
    program = MAKE(CL(clCreateProgramWithSource), context, 1, &source, NULL);
    OK(CL(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL));
    advance = MAKE(CL(clCreateKernel), program, "advance");
    cl_mem data = MAKE(CL(clCreateBuffer), context, CL_MEM_COPY_HOST_PTR, BYTES, model);
    OK(CL(clSetKernelArg)(advance, 0, sizeof data, &data));
    OK(CL(clSetKernelArg)(advance, 1, sizeof add, &add));
    OK(CL(clEnqueueNDRangeKernel)(queue, advance, 1, NULL, XYZ(WORDS, 1, 1), NULL, 0, NULL, NULL));
    OK(CL(clEnqueueReadBuffer)(queue, data, CL_TRUE, 0, BYTES, got, 0, NULL, NULL));
    advance_on_host(model, WORDS, add);
    verify("twelve calls", got, model, BYTES);
}

int main(int argc, char **argv) {
#ifdef LINKED
    twelve_calls();
#else
    REQUIRE(argc == 3);
    int flags = RTLD_NOW | (is("deepbind") ? RTLD_DEEPBIND : is("global") ? RTLD_GLOBAL : 0);
    for (int round = 0; round < (is("twice") ? 2 : 1); round++) {
        if (!(loader = dlopen(argv[2], flags)))
            FAIL("%s", dlerror());
        if (is("global"))
            loader = RTLD_DEFAULT;
        twelve_calls();
        if (is("twice"))
            REQUIRE(dlclose(loader) == 0);
    }
#endif
}
