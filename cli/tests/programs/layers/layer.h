/* The loader's side of a test layer. A layer defines `install`, which puts its own functions into
 * `table`, and reaches the driver through `next`. */
#pragma once
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch next, table;

static void install(void);

static inline cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *used) {
    if (out && room < size)
        return CL_INVALID_VALUE;
    if (out)
        memcpy(out, value, size);
    if (used)
        *used = size;
    return CL_SUCCESS;
}

/* For a function whose last parameters are `room`, `out` and `used`. */
#define ANSWER(type, value) answer(&(type){value}, sizeof(type), room, out, used)

/* clGetDeviceInfo for a device with more extensions. */
static inline cl_int device_info_with(const char *extensions, cl_device_id device,
                                      cl_device_info name, size_t room, void *out, size_t *used) {
    if (name != CL_DEVICE_EXTENSIONS)
        return next.clGetDeviceInfo(device, name, room, out, used);
    char text[8192];
    cl_int status = next.clGetDeviceInfo(device, name, sizeof text - 256, text, NULL);
    if (status != CL_SUCCESS)
        return status;
    strcat(strcat(text, " "), extensions);
    return answer(text, strlen(text) + 1, room, out, used);
}

static inline void *refuse(cl_int why, cl_int *status) {
    if (status)
        *status = why;
    return NULL;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *out, size_t *used) {
    if (name != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    return ANSWER(cl_layer_api_version, CL_LAYER_API_VERSION_100);
}

cl_int clInitLayerWithProperties(cl_uint entries, const cl_icd_dispatch *target,
                                 cl_uint *entries_ret, const cl_icd_dispatch **layer,
                                 const cl_ulong *properties) {
    (void)properties;
    size_t known = sizeof table / sizeof(void *);
    *entries_ret = entries < known ? entries : known;
    memcpy(&next, target, *entries_ret * sizeof(void *));
    table = next;
    install();
    *layer = &table;
    return CL_SUCCESS;
}

/* As in real layers, this goes through the dynamic linker, where gputape's function comes first. */
cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_ret,
                   const cl_icd_dispatch **layer) {
    return clInitLayerWithProperties(entries, target, entries_ret, layer, NULL);
}
