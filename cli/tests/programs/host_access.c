/* Buffers that the host may not read. The program sees its own flags and its own errors. */
#include "common.h"

int main(void) {
    start();
    REQUIRE(is("none") || is("write-only"));
    cl_uint model[WORDS], got[WORDS];
    pattern(model, WORDS, 1);
    cl_mem_flags access = is("none") ? CL_MEM_HOST_NO_ACCESS : CL_MEM_HOST_WRITE_ONLY;
    cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR | access;
    cl_mem hidden = MAKE(clCreateBuffer, context, flags, BYTES, model);
    cl_buffer_region region = {0, BYTES};
    cl_mem child = MAKE(clCreateSubBuffer, hidden, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    REQUIRE(QUERY(cl_mem_flags, clGetMemObjectInfo, hidden, CL_MEM_FLAGS) == flags);
    REQUIRE(QUERY(cl_mem_flags, clGetMemObjectInfo, child, CL_MEM_FLAGS) & access);

    run(advance, hidden, 5, model);
    cl_uint word = 11;
    cl_int wrote = clEnqueueWriteBuffer(queue, hidden, CL_TRUE, 0, 4, &word, 0, NULL, NULL);
    REQUIRE(wrote == (is("none") ? CL_INVALID_OPERATION : CL_SUCCESS));
    if (is("write-only")) {
        model[0] = word;
        cl_uint *view =
            MAKE(clEnqueueMapBuffer, queue, hidden, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL);
        view[1] = model[1] = 22;
        OK(clEnqueueUnmapMemObject(queue, hidden, view, 0, NULL, NULL));
    }
    REQUIRE(clEnqueueReadBuffer(queue, hidden, CL_TRUE, 0, BYTES, got, 0, NULL, NULL) ==
            CL_INVALID_OPERATION);

    cl_mem visible = MAKE(clCreateBuffer, context, CL_MEM_HOST_READ_ONLY, BYTES, NULL);
    OK(clEnqueueCopyBuffer(queue, hidden, visible, 0, 0, BYTES, 0, NULL, NULL));
    verify_buffer("copy", visible, model, BYTES);
}
