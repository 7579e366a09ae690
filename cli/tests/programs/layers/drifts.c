/* A driver whose reads give each process another first word. */
#include "layer.h"
#include <unistd.h>

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *to,
                          cl_uint waits, const cl_event *wait_list, cl_event *event) {
    (void)blocks;
    cl_int status = next.clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, to, waits, wait_list, event);
    *(int *)to = getpid();
    return status;
}

static void install(void) { table.clEnqueueReadBuffer = read_buffer; }
