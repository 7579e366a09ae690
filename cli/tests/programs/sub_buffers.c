/* Sub-buffers alias their parent: what is written through one is seen only through the other. */
#include "common.h"

int main(void) {
    start();
    size_t skip = device_number(CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 32;
    /* Far enough for the strictest device on which the tape may be replayed. */
    skip = skip < 1024 ? 1024 : skip;
    size_t size = skip * 4 + BYTES;
    cl_uint *model = malloc(size), *host = pages(size);
    pattern(model, skip + WORDS, 1);
    memcpy(host, model, size);
    cl_mem_flags flags = is("host-pointer") ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR;
    cl_mem parent = MAKE(clCreateBuffer, context, flags, size, host);
    cl_buffer_region region = {skip * 4, BYTES};
    cl_mem child = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);

    if (is("to-parent")) {
        run(advance, child, 5, model + skip);
        verify_buffer("parent", parent, model, size);
    } else if (is("to-child")) {
        SET_ARG(advance, 0, parent);
        SET_ARG(advance, 1, 5u);
        launch(advance, skip + WORDS);
        advance_on_host(model, skip + WORDS, 5);
        OK(clFinish(queue));
        OK(clReleaseMemObject(parent));
        verify_buffer("child", child, model + skip, BYTES);
    } else if (is("host-pointer")) {
        NEED_ZERO_COPY();
        host[skip + 1] = model[skip + 1] = 11;
        run(advance, child, 5, model + skip);
        OK(clFinish(queue));
        host[skip + 2] = model[skip + 2] = 22;
        run(carry, child, 6, model + skip);
        verify_buffer("parent", parent, model, size);
    } else {
        UNKNOWN_VARIANT();
    }
}
