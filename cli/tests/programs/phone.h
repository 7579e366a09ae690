/* The extensions of phones' drivers that Khronos's headers lack. */
#pragma once
#include <CL/cl_ext.h>

#define CONTEXT_PERF_HINT 0x40C2
#define PERF_HINT_HIGH 0x40C3
#define PERF_HINT_LOW 0x40C5
#define CONTEXT_PRIORITY_HINT 0x40C9
#define PRIORITY_HINT_LOW 0x40CC
#define DEVICE_RECORDABLE_QUEUE_MAX_SIZE 0x41DE
#define QUEUE_RECORDABLE (1u << 30)

typedef struct recording *recording;
/* For clSetKernelExecInfo, `index` is the name. */
typedef struct { cl_uint place, index; size_t size; const void *value; } arg_update;
typedef struct { cl_uint place; size_t offsets[3]; } offset_update;
typedef struct { cl_uint place; const size_t *sizes; } size_update;

cl_int clSetPerfHintQCOM(cl_context, cl_uint);
recording clNewRecordingQCOM(cl_command_queue, cl_int *);
cl_int clEndRecordingQCOM(recording), clRetainRecordingQCOM(recording),
    clReleaseRecordingQCOM(recording);
cl_int clEnqueueRecordingQCOM(cl_command_queue, recording, size_t, const arg_update *, size_t,
                              const offset_update *, size_t, const size_update *, size_t,
                              const size_update *, cl_uint, const cl_event *, cl_event *);
cl_int clEnqueueRecordingSVMQCOM(cl_command_queue, recording, size_t, const arg_update *, size_t,
                                 const arg_update *, size_t, const offset_update *, size_t,
                                 const size_update *, size_t, const size_update *, size_t,
                                 const arg_update *, cl_uint, const cl_event *, cl_event *);

/* One that nobody knows, with more arguments than fit in registers, of both kinds. */
double clAddUpACME(long, long, long, long, long, long, long, long, long, double);
