/* Memory imported as on Adreno: an "ion" or "dma-buf" buffer, or an ION "image". A memfd stands for
 * the allocation, which the program writes through its own mapping between frames. */
#include "common.h"

#define DMABUF_HOST_PTR_QCOM 0x411D

int main(void) {
    REQUIRE(is("ion") || is("dma-buf") || is("image"));
    start();
    NEED_EXTENSION("cl_qcom_ext_host_ptr");
    NEED_ZERO_COPY();
    size_t size = QUERY(size_t, clGetDeviceInfo, device, CL_DEVICE_PAGE_SIZE_QCOM);
    int file = memfd_create("allocation", 0);
    REQUIRE(file >= 0 && ftruncate(file, size) == 0);
    cl_uint *host = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), model[WORDS];
    REQUIRE(host != MAP_FAILED);
    pattern(host, WORDS, 1);
    pattern(model, WORDS, 1);

    /* Both kinds share a layout. It is far smaller than the memory that it describes. */
    cl_mem_ion_host_ptr *import = fenced(sizeof *import);
    *import = (cl_mem_ion_host_ptr){
        {is("dma-buf") ? DMABUF_HOST_PTR_QCOM : CL_MEM_ION_HOST_PTR_QCOM,
         CL_MEM_HOST_IOCOHERENT_QCOM},
        file,
        host};
    cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM;
    cl_mem imported = is("image") ? image_2d(flags, 8, 8, 32, import)
                                  : MAKE(clCreateBuffer, context, flags, BYTES, import);
    memset(import, 0, sizeof *import);

    cl_mem data = imported;
    if (is("image")) {
        data = empty_buffer(BYTES);
        host[1] = model[1] = 11;
        OK(clEnqueueCopyImageToBuffer(queue, imported, data, XYZ(0, 0, 0), XYZ(8, 8, 1), 0, 0, NULL,
                                      NULL));
    }
    run(advance, data, 5, model);
    OK(clFinish(queue));
    if (!is("image"))
        host[WORDS - 2] = model[WORDS - 2] = 22;
    run(carry, data, 6, model);
    verify_buffer("imported", data, model, BYTES);
}
