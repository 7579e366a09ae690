/* A phone's libOpenCL.so over the machine's own loader, in which dlsym finds all that is not here.
 *
 * It has cl_arm_import_memory as its specification gives it, and Qualcomm's hints and recordable
 * queues as their header and the sample in Qualcomm's SDK do. With PHONE_LOG it prints the calls that
 * only a phone has. With PHONE_GPU the device says that it is a GPU. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "phone.h"
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define LOG(...) (getenv("PHONE_LOG") ? (void)fprintf(stderr, __VA_ARGS__) : (void)0)
#define MAX_LAUNCHES 64
#define EXTENSIONS                                                                                 \
    " cl_qcom_recordable_queues cl_qcom_perf_hint cl_qcom_priority_hint cl_arm_import_memory"      \
    " cl_arm_import_memory_host cl_arm_import_memory_dma_buf"

static void *fail(cl_int why, cl_int *status) {
    if (status)
        *status = why;
    return NULL;
}

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *used) {
    if (out && room < size)
        return CL_INVALID_VALUE;
    if (out)
        memcpy(out, value, size);
    if (used)
        *used = size;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *out,
                      cl_uint *count) {
    return REAL(clGetDeviceIDs)(platform, getenv("PHONE_GPU") ? CL_DEVICE_TYPE_ALL : type, room, out,
                                count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *out,
                       size_t *used) {
    char text[8192];
    if (name == CL_DEVICE_TYPE && getenv("PHONE_GPU"))
        return answer(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type), room, out, used);
    if (name == DEVICE_RECORDABLE_QUEUE_MAX_SIZE)
        return answer(&(cl_uint){MAX_LAUNCHES}, sizeof(cl_uint), room, out, used);
    if (name != CL_DEVICE_EXTENSIONS)
        return REAL(clGetDeviceInfo)(device, name, room, out, used);
    cl_int status = REAL(clGetDeviceInfo)(device, name, sizeof text - sizeof EXTENSIONS, text, NULL);
    return status ?: answer(text, strlen(strcat(text, EXTENSIONS)) + 1, room, out, used);
}

/* Hints */

cl_context clCreateContext(const cl_context_properties *given, cl_uint count,
                           const cl_device_id *devices,
                           void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                           void *user, cl_int *status) {
    cl_context_properties kept[16] = {0}, *next = kept;
    for (; given && *given; given += 2)
        if (*given == CONTEXT_PERF_HINT || *given == CONTEXT_PRIORITY_HINT)
            LOG("context hint %#lx\n", given[1]);
        else
            *next++ = given[0], *next++ = given[1];
    return REAL(clCreateContext)(*kept ? kept : NULL, count, devices, notify, user, status);
}

cl_int clSetPerfHintQCOM(cl_context context, cl_uint hint) {
    LOG("perf hint %#x\n", hint);
    return context ? CL_SUCCESS : CL_INVALID_CONTEXT;
}

/* Recordable queues. One recording is open at a time. */

struct recording {
    int references, count;
    struct launch {
        cl_kernel kernel;
        cl_uint dimensions;
        size_t offset[3], global[3], local[3];
    } launches[MAX_LAUNCHES];
};

static recording current;

/* A recordable queue is one that is out of order underneath, as no other queue of a client is. */
static int is_recordable(cl_command_queue queue) {
    cl_command_queue_properties flags = 0;
    REAL(clGetCommandQueueInfo)(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
    return flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties flags, cl_int *status) {
    if (!(flags & QUEUE_RECORDABLE))
        return REAL(clCreateCommandQueue)(context, device, flags, status);
    if (flags != QUEUE_RECORDABLE)
        return fail(CL_INVALID_VALUE, status);
    return REAL(clCreateCommandQueue)(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, status);
}

recording clNewRecordingQCOM(cl_command_queue queue, cl_int *status) {
    if (!is_recordable(queue) || current)
        return fail(CL_INVALID_COMMAND_QUEUE, status);
    fail(CL_SUCCESS, status);
    (current = calloc(1, sizeof *current))->references = 1;
    return current;
}

static void set_sizes(size_t *to, const size_t *from, cl_uint count) {
    for (cl_uint i = 0; i < count; i++)
        to[i] = from ? from[i] : 0;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint count, const cl_event *waits, cl_event *event) {
    if (!is_recordable(queue))
        return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, count,
                                            waits, event);
    if (!current || current->count == MAX_LAUNCHES || count || event)
        return CL_INVALID_OPERATION;
    struct launch *launch = &current->launches[current->count++];
    *launch = (struct launch){REAL(clCloneKernel)(kernel, NULL), dimensions};
    set_sizes(launch->offset, offset, dimensions);
    set_sizes(launch->global, global, dimensions);
    set_sizes(launch->local, local, dimensions);
    return CL_SUCCESS;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint count, const cl_event *waits,
                                   cl_event *event) {
    return is_recordable(queue) ? CL_INVALID_OPERATION
                               : REAL(clEnqueueMarkerWithWaitList)(queue, count, waits, event);
}

cl_int clEndRecordingQCOM(recording it) {
    return it != current ? CL_INVALID_OPERATION : (current = NULL, CL_SUCCESS);
}

cl_int clRetainRecordingQCOM(recording it) { return it->references++, CL_SUCCESS; }

cl_int clReleaseRecordingQCOM(recording it) {
    if (--it->references != 0)
        return CL_SUCCESS;
    for (int i = 0; i < it->count; i++)
        REAL(clReleaseKernel)(it->launches[i].kernel);
    return free(it), CL_SUCCESS;
}

/* Runs a statement for each update, with `update` and its `launch`. An update lasts. */
#define EACH(total, array, ...)                                                                    \
    for (size_t i = 0; i < total && !status; i++) {                                                \
        __auto_type update = array[i];                                                             \
        if (update.place >= (cl_uint)it->count)                                                    \
            return CL_INVALID_OPERATION;                                                           \
        struct launch *launch = &it->launches[update.place];                                       \
        __VA_ARGS__;                                                                               \
    }

cl_int clEnqueueRecordingSVMQCOM(cl_command_queue queue, recording it, size_t arg_count,
                                 const arg_update *args, size_t svm_count, const arg_update *svm,
                                 size_t offset_count, const offset_update *offsets,
                                 size_t global_count, const size_update *globals, size_t local_count,
                                 const size_update *locals, size_t info_count,
                                 const arg_update *infos, cl_uint wait_count, const cl_event *waits,
                                 cl_event *event) {
    cl_int status = it == current || is_recordable(queue) ? CL_INVALID_OPERATION : CL_SUCCESS;
    LOG("recording of %d\n", it->count);
    EACH(arg_count, args,
         status = REAL(clSetKernelArg)(launch->kernel, update.index, update.size, update.value))
    EACH(svm_count, svm,
         status = REAL(clSetKernelArgSVMPointer)(launch->kernel, update.index, update.value))
    EACH(info_count, infos,
         status = REAL(clSetKernelExecInfo)(launch->kernel, update.index, update.size, update.value))
    EACH(offset_count, offsets, set_sizes(launch->offset, update.offsets, launch->dimensions))
    EACH(global_count, globals, set_sizes(launch->global, update.sizes, launch->dimensions))
    EACH(local_count, locals, set_sizes(launch->local, update.sizes, launch->dimensions))
    for (struct launch *launch = it->launches; launch < it->launches + it->count && !status; launch++)
        status = REAL(clEnqueueNDRangeKernel)(queue, launch->kernel, launch->dimensions,
                                              launch->offset, launch->global,
                                              *launch->local ? launch->local : NULL, wait_count,
                                              waits, NULL);
    return status ?: REAL(clEnqueueMarkerWithWaitList)(queue, 0, NULL, event);
}

cl_int clEnqueueRecordingQCOM(cl_command_queue queue, recording it, size_t arg_count,
                              const arg_update *args, size_t offset_count,
                              const offset_update *offsets, size_t global_count,
                              const size_update *globals, size_t local_count,
                              const size_update *locals, cl_uint wait_count, const cl_event *waits,
                              cl_event *event) {
    return clEnqueueRecordingSVMQCOM(queue, it, arg_count, args, 0, NULL, offset_count, offsets,
                                     global_count, globals, local_count, locals, 0, NULL,
                                     wait_count, waits, event);
}

/* Imports. The last one refuses reads, as the specification has it. */

static cl_mem imported;

cl_mem clImportMemoryARM(cl_context context, cl_mem_flags flags,
                         const cl_import_properties_arm *properties, void *memory, size_t size,
                         cl_int *status) {
    intptr_t type = properties && *properties ? properties[1] : CL_IMPORT_TYPE_HOST_ARM;
    if (!memory)
        return fail(CL_INVALID_VALUE, status);
    if (type == CL_IMPORT_TYPE_DMA_BUF_ARM) {
        int descriptor = *(int *)memory;
        size = size == SIZE_MAX ? (size_t)lseek(descriptor, 0, SEEK_END) : size;
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    }
    return imported = REAL(clCreateBuffer)(context, flags | CL_MEM_USE_HOST_PTR, size, memory, status);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void *to, cl_uint count, const cl_event *waits,
                           cl_event *event) {
    return buffer == imported ? CL_INVALID_OPERATION
                              : REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, size, to,
                                                          count, waits, event);
}

/* Ways to find a function */

double clAddUpACME(long a, long b, long c, long d, long e, long f, long g, long h, long i, double j) {
    return a + b + c + d + e + f + g + h + i + j;
}

static double add_up(long a, long b, long c, long d, long e, long f, long g, long h, long i, double j)
    __attribute__((alias("clAddUpACME")));
static __typeof__(clImportMemoryARM) import __attribute__((alias("clImportMemoryARM")));

/* Like some Adrenos, it does not know its own recording functions by this way. */
void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    if (strcmp(name, "clImportMemoryARM") == 0)
        return import;
    if (strcmp(name, "clAddUpACME") == 0)
        return add_up;
    return REAL(clGetExtensionFunctionAddressForPlatform)(platform, name);
}

/* A Pixel's. */
void enableOpenCL(void) {}

void *loadOpenCLPointer(const char *name) {
    Dl_info self;
    dladdr(&imported, &self);
    return dlsym(dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD), name);
}
