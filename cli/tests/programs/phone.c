/* `phone WORK WAY` uses the extensions of phone_driver.c, which it finds as an engine does:
 *   dlsym    in a library that it opens, as MNN and Arm Compute Library do
 *   pixel    through loadOpenCLPointer, as LiteRT does
 *   look-up  extensions through OpenCL
 *   global   extensions through RTLD_DEFAULT
 * With -DLINKED it links them all, as llama.cpp and TVM do. */
#include "common.h"
#include "phone.h"
#include <dlfcn.h>

static const char *way;

#ifdef LINKED
#define CL(name) name
#else
#define CL(name) ((__typeof__(name) *)find(#name))

static void *find(const char *name) {
    static void *library;
    int is_extension = strstr(name, "ARM") || strstr(name, "ACME") || strstr(name, "QCOM");
    int is_global = strcmp(way, "global") == 0;
    REQUIRE(library || (library = dlopen("libOpenCL.so", RTLD_NOW | (is_global ? RTLD_GLOBAL : 0))));
    if (strcmp(way, "pixel") == 0)
        return ((void *(*)(const char *))dlsym(library, "loadOpenCLPointer"))(name);
    if (strcmp(way, "look-up") == 0 && is_extension)
        return CL(clGetExtensionFunctionAddressForPlatform)(platform, name);
    return dlsym(is_global && is_extension ? RTLD_DEFAULT : library, name);
}
#endif

#define SET(index, value) OK(CL(clSetKernelArg)(advance, index, sizeof value, &value))

static void launch_on(cl_command_queue target, cl_mem data, cl_uint add, size_t items) {
    SET(0, data);
    SET(1, add);
    OK(CL(clEnqueueNDRangeKernel)(target, advance, 1, NULL, &items, NULL, 0, NULL, NULL));
}

static cl_mem buffer(cl_mem_flags flags, cl_uint *words, cl_uint seed) {
    pattern(words, WORDS, seed);
    return MAKE(CL(clCreateBuffer), context, flags, BYTES, words);
}

static void check(cl_mem data, const cl_uint *want) {
    cl_uint got[WORDS];
    OK(CL(clEnqueueReadBuffer)(queue, data, CL_TRUE, 0, BYTES, got, 0, NULL, NULL));
    verify("read", got, want, BYTES);
}

static recording start_recording(cl_command_queue *recordable) {
    *recordable = MAKE(CL(clCreateCommandQueue), context, device, QUEUE_RECORDABLE);
    return MAKE(CL(clNewRecordingQCOM), *recordable);
}

/* Two launches of one kernel, enqueued three times: as recorded, updated, and as those updates left them. */
static void recordings(void) {
    cl_uint first[WORDS], second[WORDS], add = 9, *shared = pages(BYTES);
    cl_mem one = buffer(CL_MEM_COPY_HOST_PTR, first, 1), two = buffer(CL_MEM_USE_HOST_PTR, shared, 2);
    cl_command_queue recordable;
    cl_event done;
    recording it = start_recording(&recordable);
    launch_on(recordable, one, 1, WORDS);
    launch_on(recordable, one, 2, WORDS);
    OK(CL(clEndRecordingQCOM)(it));
    SET(1, add);
    OK(CL(clRetainRecordingQCOM)(it));
    OK(CL(clReleaseRecordingQCOM)(it));
    OK(CL(clEnqueueRecordingQCOM)(queue, it, 0, NULL, 0, NULL, 0, NULL, 0, NULL, 0, NULL, &done));
    OK(CL(clWaitForEvents)(1, &done));
    advance_on_host(first, WORDS, 1), advance_on_host(first, WORDS, 2);

    /* Only an update gives a kernel this memory, which the program has changed since it lent it. */
    pattern(shared, WORDS, 3), pattern(second, WORDS, 3);
    arg_update args[] = {{1, 0, sizeof two, &two}, {1, 1, sizeof add, &add}};
    size_t *half = fenced(sizeof *half), group = 8;
    *half = WORDS / 2;
    OK(CL(clEnqueueRecordingQCOM)(queue, it, 2, args, 1, &(offset_update){1, {WORDS / 2}}, 1,
                                  &(size_update){1, half}, 1, &(size_update){1, &group}, 1, &done, NULL));
    OK(CL(clEnqueueRecordingQCOM)(queue, it, 0, NULL, 0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL));
    for (int turn = 0; turn < 2; turn++)
        advance_on_host(first, WORDS, 1), advance_on_host(second + WORDS / 2, WORDS / 2, add);
    REQUIRE(CL(clEnqueueRecordingQCOM)(queue, it, 1, &(arg_update){7, 0, 8, (void *)8}, 0, NULL, 0, NULL,
                                       0, NULL, 0, NULL, NULL) == CL_INVALID_OPERATION);
    check(one, first), check(two, second);
    OK(CL(clReleaseRecordingQCOM)(it));
}

/* A recording whose first buffer is long gone, and whose last update is long past. */
static void long_recording(void) {
    cl_uint want[WORDS], add = 9;
    cl_mem gone = buffer(CL_MEM_COPY_HOST_PTR, want, 1), kept = buffer(CL_MEM_COPY_HOST_PTR, want, 2);
    cl_command_queue recordable;
    recording it = start_recording(&recordable);
    launch_on(recordable, gone, 1, WORDS);
    OK(CL(clEndRecordingQCOM)(it));
    arg_update args[] = {{0, 0, sizeof gone, &gone}, {0, 1, sizeof add, &add}, {0, 0, sizeof kept, &kept}};
    OK(CL(clEnqueueRecordingQCOM)(queue, it, 2, args, 0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL));
    for (int frame = 0; frame < 60; frame++) {
        OK(CL(clEnqueueRecordingQCOM)(queue, it, !frame, frame ? NULL : args + 2, 0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL));
        if (frame == 0)
            OK(CL(clReleaseMemObject)(gone));
        advance_on_host(want, WORDS, add);
        check(kept, want);
        usleep(10000);
    }
}

static void svm_recording(void) {
    cl_uint want[WORDS], got[WORDS], *svm = CL(clSVMAlloc)(context, CL_MEM_READ_WRITE, 2 * BYTES, 0);
    cl_command_queue recordable;
    pattern(want, WORDS, 4);
    OK(CL(clEnqueueSVMMemcpy)(queue, CL_TRUE, svm + WORDS, want, BYTES, 0, NULL, NULL));
    recording it = start_recording(&recordable);
    launch_on(recordable, NULL, 5, WORDS);
    OK(CL(clEndRecordingQCOM)(it));
    OK(CL(clEnqueueRecordingSVMQCOM)(queue, it, 0, NULL, 1, &(arg_update){0, 0, 0, svm + WORDS}, 0, NULL,
                                     0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL));
    OK(CL(clEnqueueSVMMemcpy)(queue, CL_TRUE, got, svm + WORDS, BYTES, 0, NULL, NULL));
    advance_on_host(want, WORDS, 5);
    verify("svm", got, want, BYTES);
}

/* Two frames, which the program writes and reads with no call. */
static void import(void) {
    int descriptor = memfd_create("frame", 0);
    REQUIRE(ftruncate(descriptor, BYTES) == 0);
    cl_uint want[WORDS], *frame = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    cl_import_properties_arm dma_buf[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
    cl_import_properties_arm other[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_ANDROID_HARDWARE_BUFFER_ARM, 0};
    cl_mem data = is("dma-buf")
        ? MAKE(CL(clImportMemoryARM), context, CL_MEM_HOST_NO_ACCESS, dma_buf, &descriptor, SIZE_MAX)
        : MAKE(CL(clImportMemoryARM), context, CL_MEM_READ_WRITE, is("host") ? NULL : other, frame, BYTES);
    close(descriptor);
    for (cl_uint seed = 1; seed <= 2; seed++) {
        pattern(frame, WORDS, seed), pattern(want, WORDS, seed);
        launch_on(queue, data, seed, WORDS);
        OK(CL(clFinish)(queue));
        advance_on_host(want, WORDS, seed);
        verify("frame", frame, want, BYTES);
    }
    REQUIRE(CL(clEnqueueReadBuffer)(queue, data, CL_TRUE, 0, BYTES, want, 0, NULL, NULL) != CL_SUCCESS);
}

int main(int count, char **words) {
    const char *source = COMMON_SOURCE;
    cl_context_properties hints[] = {CONTEXT_PERF_HINT, PERF_HINT_LOW, CONTEXT_PRIORITY_HINT, PRIORITY_HINT_LOW, 0};
    way = count > 2 ? words[2] : "dlsym";
    if (is("unknown-first"))
        printf("sum: %g\n", CL(clAddUpACME)(1, 2, 3, 4, 5, 6, 7, 8, 9, 0.5));
    OK(CL(clGetPlatformIDs)(1, &platform, NULL));
    OK(CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = MAKE(CL(clCreateContext), hints, 1, &device, NULL, NULL);
    queue = MAKE(CL(clCreateCommandQueue), context, device, 0);
    program = MAKE(CL(clCreateProgramWithSource), context, 1, &source, NULL);
    OK(CL(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL));
    advance = MAKE(CL(clCreateKernel), program, "advance");
    /* Engines look up much that they never call. */
    __typeof__(clAddUpACME) *volatile add_up = CL(clAddUpACME);
    REQUIRE(add_up != NULL);
    if (is("recordings")) {
        OK(CL(clSetPerfHintQCOM)(context, PERF_HINT_HIGH));
        recordings();
    } else if (is("svm-recording")) {
        svm_recording();
    } else if (is("host") || is("dma-buf") || is("hardware-buffer")) {
        import();
    } else if (is("unknown")) {
        printf("sum: %g\n", CL(clAddUpACME)(1, 2, 3, 4, 5, 6, 7, 8, 9, 0.5));
    } else if (is("long-recording")) {
        long_recording();
    } else if (is("plug-in")) {
        printf("sum: %g\n", ((double (*)(void))dlsym(dlopen(words[3], RTLD_NOW), "add_up"))());
    } else if (!is("unknown-first")) {
        UNKNOWN_VARIANT();
    }
}
