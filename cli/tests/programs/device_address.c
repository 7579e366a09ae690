/* cl_ext_buffer_device_address: a kernel reaches a buffer by its address. */
#include "common.h"

enum { PRIVATE_ADDRESS = 0x5000, DEVICE_ADDRESS, DEVICE_POINTERS };

static const char source[] =
    FAULT_PRELUDE "kernel void through(global ulong *table, uint add) {\n"
                  "    global uint *data = (global uint *)table[1] + get_global_id(0);\n"
                  "    *data = *data * 3 + add + FAULT_IF_LAST;\n"
                  "}\n";

int main(void) {
    find_device();
    NEED_EXTENSION("cl_ext_buffer_device_address");
    start();
    cl_uint model[2 * WORDS], *host = pages(2 * BYTES);
    pattern(model, 2 * WORDS, 1);
    memcpy(host, model, sizeof model);
    cl_mem data = MAKE(clCreateBufferWithProperties, context, (cl_mem_properties[]){PRIVATE_ADDRESS, 1, 0},
                       is("host") ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR, sizeof model, host);
    cl_ulong whole = QUERY(cl_ulong, clGetMemObjectInfo, data, DEVICE_ADDRESS), half = whole + BYTES;
    cl_kernel kernel = advance;
    cl_mem table = buffer_of((cl_ulong[]){7, half}, 16);
    if (is("argument")) {
        cl_int (*set)(cl_kernel, cl_uint, cl_ulong) = extension("clSetKernelArgDevicePointerEXT");
        OK(set(kernel, 0, half));
    } else {
        kernel = kernel_from(source, "through");
        SET_ARG(kernel, 0, table);
        OK(clSetKernelExecInfo(kernel, DEVICE_POINTERS, sizeof whole, &whole));
    }
    for (cl_uint add = 1; add <= 2; add++) {
        /* On a zero-copy device, the program may write with no call. */
        if (is("host"))
            host[WORDS] = model[WORDS] = 100 * add;
        SET_ARG(kernel, 1, add);
        launch(kernel, WORDS);
        OK(clFinish(queue));
        advance_on_host(model + WORDS, WORDS, add);
    }
    verify_buffer("data", data, model, sizeof model);
    cl_ulong back[2];
    OK(clEnqueueReadBuffer(queue, table, CL_TRUE, 0, sizeof back, back, 0, NULL, NULL));
    REQUIRE(back[1] == half);
}
