/* Qualcomm's ION and dma-buf imports over a zero-copy driver. As in Adreno's driver, the memory is
 * reached through the descriptor, in a mapping of the driver's own. */
#include "layer.h"
#include <sys/mman.h>
#include <sys/stat.h>

#define DMABUF_HOST_PTR_QCOM 0x411D

/* Turns an import into a plain host pointer. Returns zero if it is not a good one. */
static int unwrap(cl_mem_flags *flags, void **host) {
    if (!(*flags & CL_MEM_EXT_HOST_PTR_QCOM))
        return 1;
    const cl_mem_ion_host_ptr *import = *host;
    struct stat file;
    if (!import || !(*flags & CL_MEM_USE_HOST_PTR) || fstat(import->ion_filedesc, &file) != 0)
        return 0;
    cl_uint type = import->ext_host_ptr.allocation_type;
    if (type != CL_MEM_ION_HOST_PTR_QCOM && type != DMABUF_HOST_PTR_QCOM)
        return 0;
    *flags &= ~(cl_mem_flags)CL_MEM_EXT_HOST_PTR_QCOM;
    *host = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, import->ion_filedesc, 0);
    return *host != MAP_FAILED;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status) {
    if (!unwrap(&flags, &host))
        return refuse(CL_INVALID_VALUE, status);
    return next.clCreateBuffer(context, flags, size, host, status);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *desc, void *host, cl_int *status) {
    if (!unwrap(&flags, &host))
        return refuse(CL_INVALID_VALUE, status);
    return next.clCreateImage(context, flags, format, desc, host, status);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *used) {
    if (name == CL_DEVICE_PAGE_SIZE_QCOM)
        return ANSWER(size_t, 4096);
    if (name == CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM)
        return ANSWER(size_t, 0);
    return device_info_with("cl_qcom_ext_host_ptr cl_qcom_ext_host_ptr_iocoherent "
                            "cl_qcom_ion_host_ptr cl_qcom_dmabuf_host_ptr",
                            device, name, room, out, used);
}

static void install(void) {
    table.clCreateBuffer = create_buffer;
    table.clCreateImage = create_image;
    table.clGetDeviceInfo = device_info;
}
