/* Reference counts, and objects that the program reaches only through a list or a query. */
#include "common.h"

int main(void) {
    start();
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    cl_kernel all[2];
    OK(clCreateKernelsInProgram(program, 2, all, NULL));
    char name[32];
    OK(clGetKernelInfo(all[0], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
    cl_kernel kernel = all[strcmp(name, "advance") != 0];

    OK(clRetainContext(context));
    OK(clRetainCommandQueue(queue));
    OK(clRetainProgram(program));
    OK(clRetainKernel(kernel));
    OK(clRetainMemObject(data));
    OK(clReleaseContext(context));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseProgram(program));
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(data));

    /* The program lets go of these, which their children keep alive, and then takes them back. */
    OK(clReleaseProgram(program));
    OK(clReleaseContext(context));
    program = QUERY(cl_program, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
    context = QUERY(cl_context, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
    OK(clRetainProgram(program));
    OK(clRetainContext(context));
    cl_kernel late = MAKE(clCreateKernel, program, "carry");

    cl_event done = run_on(queue, kernel, data, 5, NULL);
    advance_on_host(model, WORDS, 5);
    OK(clRetainEvent(done));
    OK(clReleaseEvent(done));
    OK(clWaitForEvents(1, &done));
    run(late, data, 6, model);
    verify_buffer("kept alive", data, model, BYTES);

    OK(clReleaseEvent(done));
    const cl_kernel kernels[] = {all[0], all[1], late, advance, carry};
    for (size_t i = 0; i < COUNT(kernels); i++)
        OK(clReleaseKernel(kernels[i]));
    OK(clReleaseMemObject(data));
    OK(clReleaseProgram(program));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
    OK(clUnloadPlatformCompiler(platform));
}
