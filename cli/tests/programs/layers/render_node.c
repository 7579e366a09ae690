/* A driver that opens a render node when it is asked for its devices. */
#include "layer.h"

#include <fcntl.h>

static cl_int devices(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *out,
                      cl_uint *count) {
    open("/dev/dri/renderD128", O_RDWR);
    return next.clGetDeviceIDs(platform, type, room, out, count);
}

static void install(void) { table.clGetDeviceIDs = devices; }
