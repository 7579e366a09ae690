/* Four launches that must keep their order, on queues that do not keep it for them. */
#include "common.h"

static cl_uint model[WORDS];

static void chain(cl_command_queue first, cl_command_queue second, int poll) {
    cl_mem data = seeded_buffer(model, 1);
    cl_event last = NULL;
    for (cl_uint step = 0; step < 4; step++) {
        cl_command_queue target = step % 2 ? second : first;
        last = run_on(target, step ? carry : advance, data, step, poll ? NULL : last);
        advance_on_host(model, WORDS, step);
        OK(clFlush(target));
        if (poll)
            poll_until_complete(last);
    }
    cl_uint got[WORDS];
    OK(clEnqueueReadBuffer(first, data, CL_TRUE, 0, BYTES, got, !poll, poll ? NULL : &last, NULL));
    verify("chain", got, model, BYTES);
}

/* The launch that is enqueued first runs last. */
static void overtaking(cl_command_queue unordered) {
    cl_mem data = seeded_buffer(model, 1);
    cl_event gate = MAKE(clCreateUserEvent, context);
    run_on(unordered, carry, data, 6, gate);
    cl_event early = run_on(unordered, advance, data, 5, NULL);
    OK(clWaitForEvents(1, &early));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(unordered));
    advance_on_host(model, WORDS, 5);
    advance_on_host(model, WORDS, 6);
    verify_buffer("overtaken", data, model, BYTES);
}

static void *work_alone(void *seed) {
    cl_command_queue own = MAKE(clCreateCommandQueue, context, device, 0);
    cl_kernel kernel = MAKE(clCreateKernel, program, "advance");
    cl_uint want[WORDS], got[WORDS];
    cl_mem data = seeded_buffer(want, (uintptr_t)seed);
    for (cl_uint step = 0; step < 25; step++) {
        OK(clReleaseEvent(run_on(own, kernel, data, step, NULL)));
        advance_on_host(want, WORDS, step);
        OK(clEnqueueReadBuffer(own, data, CL_TRUE, 0, BYTES, got, 0, NULL, NULL));
        compare("thread", got, want, BYTES);
    }
    return NULL;
}

static void on_two_devices(const cl_device_id *both) {
    context = MAKE(clCreateContext, NULL, 2, both, NULL, NULL);
    build_common();
    chain(MAKE(clCreateCommandQueue, context, both[0], 0),
          MAKE(clCreateCommandQueue, context, both[1], 0), 0);
}

int main(void) {
    find_device();
    cl_device_id devices[256];
    cl_uint count = 0;
    if (is("devices")) {
        OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, COUNT(devices), devices, &count));
        NEED(count >= 2, "a second device");
        on_two_devices(devices);
        return 0;
    }
    if (is("sub-devices")) {
        NEED(device_number(CL_DEVICE_PARTITION_MAX_SUB_DEVICES) >= 2, "sub-devices");
        const cl_device_partition_property counts[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 1,
                                                       CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
        OK(clCreateSubDevices(device, counts, 0, NULL, &count));
        OK(clCreateSubDevices(device, counts, count, devices, NULL));
        OK(clRetainDevice(devices[0]));
        OK(clReleaseDevice(devices[0]));
        on_two_devices(devices);
        return 0;
    }

    open_context();
    build_common();
    if (is("two") || is("polled")) {
        chain(queue, MAKE(clCreateCommandQueue, context, device, 0), is("polled"));
    } else if (is("out-of-order") || is("overtaking")) {
        cl_command_queue_properties mode = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        NEED(device_number(CL_DEVICE_QUEUE_PROPERTIES) & mode, "out-of-order queues");
        cl_command_queue unordered = MAKE(clCreateCommandQueue, context, device, mode);
        if (is("overtaking")) {
            NEED(device_number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU, "commands that overtake");
            overtaking(unordered);
        } else {
            chain(unordered, unordered, 0);
        }
    } else if (is("threads")) {
        pthread_t threads[4];
        for (size_t i = 0; i < COUNT(threads); i++)
            threads[i] = spawn(work_alone, (void *)i);
        for (size_t i = 0; i < COUNT(threads); i++)
            pthread_join(threads[i], NULL);
        puts("every thread agrees");
    } else {
        UNKNOWN_VARIANT();
    }
}
