/* `client LIBRARY [HABIT]` squares some numbers twice, and checks them. With -DLINKED it links OpenCL.
 * Otherwise it opens LIBRARY, which `sphal:` before its name puts in that linker namespace.
 *   tagged   its heap pointers have a tag in their top byte, as since Android 11
 *   full     it first uses up its descriptors
 *   unknown  it calls a function that gputape does not know
 *   absent   it calls one that the driver lacks, through a weak link
 * A build of its kernel with -DFAULT=1 gets one number wrong, and with -DSPIN it never ends. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define COUNT 4096
#define REQUIRE(claim) ((claim) ? (void)0 : (dprintf(2, "client:%d: not true: %s\n", __LINE__, #claim), exit(1)))

static const char SOURCE[] = "#ifndef FAULT\n#define FAULT 0\n#endif\n"
                             "kernel void square(global volatile int *x) {\n"
                             "    size_t i = get_global_id(0);\n"
                             "    x[i] = x[i] * x[i] + (i == 7) * FAULT;\n"
                             "#ifdef SPIN\n    while (x[1] == 1) {}\n#endif\n"
                             "}\n";

double clHalveACME(double);
#pragma weak clUnloadPlatformCompiler

static unsigned long tag;

#ifdef LINKED
#define CL(name) name
#define open_library(name)
#else
#define CL(name) ((__typeof__(name) *)dlsym(library, #name))
static void *library;
void *open_in(void *namespace, const char *name), *exported_namespace(const char *name);

static void open_library(const char *name) {
    int is_sphal = strncmp(name, "sphal:", 6) == 0;
    library = is_sphal ? open_in(exported_namespace("sphal"), name + 6) : dlopen(name, RTLD_NOW);
    REQUIRE(library);
}
#endif

static void *on_heap(const void *from, size_t size) {
    return (void *)((unsigned long)memcpy(malloc(size), from, size) | tag);
}

int run(int count, char **words) {
    const char *habit = count > 2 ? words[2] : "";
    open_library(words[1]);
    if (strcmp(habit, "tagged") == 0) {
        REQUIRE(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0);
        tag = 0xb4ul << 56;
    } else if (strcmp(habit, "full") == 0) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
        while (open("/dev/null", O_RDONLY) >= 0) {
        }
        return CL(clGetExtensionFunctionAddressForPlatform)(NULL, on_heap("clNothing", 10)) != NULL;
    }
    static int numbers[COUNT];
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i % 100;
    const char *source = on_heap(SOURCE, sizeof SOURCE);
    int *x = on_heap(numbers, sizeof numbers);
    cl_platform_id platform;
    cl_device_id device;
    REQUIRE(CL(clGetPlatformIDs)(1, &platform, NULL) == CL_SUCCESS);
    REQUIRE(CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    cl_context context = CL(clCreateContext)(NULL, 1, on_heap(&device, 8), NULL, NULL, NULL);
    cl_command_queue queue = CL(clCreateCommandQueue)(context, device, 0, NULL);
    cl_program program = CL(clCreateProgramWithSource)(context, 1, on_heap(&source, 8), NULL, NULL);
    REQUIRE(CL(clBuildProgram)(program, 1, &device, on_heap("-w", 3), NULL, NULL) == CL_SUCCESS);
    cl_kernel kernel = CL(clCreateKernel)(program, on_heap("square", 7), NULL);
    cl_mem buffer = CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof numbers, x, NULL);
    REQUIRE(CL(clSetKernelArg)(kernel, 0, sizeof buffer, on_heap(&buffer, 8)) == CL_SUCCESS);
    for (int turn = 0; turn < 2; turn++) {
        size_t *items = on_heap(&(size_t){COUNT}, 8);
        REQUIRE(!CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, items, NULL, 0, NULL, NULL));
        REQUIRE(!CL(clEnqueueReadBuffer)(queue, buffer, turn, 0, sizeof numbers, x, 0, NULL, NULL));
        REQUIRE(!CL(clFinish)(queue));
        int *mapped = CL(clEnqueueMapBuffer)(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, 64, 0, NULL, NULL, NULL);
        ((int *)((unsigned long)mapped | tag))[3] = 5;
        REQUIRE(!CL(clEnqueueUnmapMemObject)(queue, buffer, mapped, 0, NULL, NULL));
    }
    REQUIRE(x[2] == 16 && x[3] == 25 && x[7] == 2401 && !CL(clFinish)(queue));
#ifdef __aarch64__
    if (strcmp(habit, "unknown") == 0)
        REQUIRE(CL(clHalveACME)(5) == 2.5);
    if (strcmp(habit, "absent") == 0)
        REQUIRE(clUnloadPlatformCompiler(platform) == CL_INVALID_OPERATION);
#endif
    return 0;
}

int main(int count, char **words) { return run(count, words); }
