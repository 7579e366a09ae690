/* Programs whose verdicts are hard to get right. With -DFAULT=1 each stands for a faulty driver. */
#include "common.h"

enum { SMALL = 1024, LARGE = 1 << 15 };
static cl_uint host[LARGE] __attribute__((aligned(4096)));

#define PRELUDE                                                                                    \
    FAULT_PRELUDE "#define I get_global_id(0)\n"                                                   \
                  "uint ticks(void) {\n"                                                           \
                  "#ifdef __NV_CL_C_VERSION\n"                                                     \
                  "    uint now; asm volatile(\"mov.u32 %0, %%clock;\" : \"=r\"(now));\n"          \
                  "#else\n"                                                                        \
                  "    uint now = __builtin_readcyclecounter();\n"                                 \
                  "#endif\n"                                                                       \
                  "    return now * 2654435761u >> 8;\n"                                           \
                  "}\n"
#define KERNEL(parameters, body) kernel_from(PRELUDE "kernel void k(" parameters ") {" body "}", "k")

static void apply(cl_kernel kernel, cl_mem memory, size_t items) {
    SET_ARG(kernel, 0, memory);
    launch(kernel, items);
}

static void fetch(cl_mem memory, size_t words) {
    OK(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, words * 4, host, 0, NULL, NULL));
}

/* One launch on memory that nothing has written, or else on zeros. */
static void once(cl_kernel kernel, size_t items, size_t words, int is_fresh) {
    cl_mem memory = is_fresh ? empty_buffer(words * 4) : buffer_of(host, words * 4);
    apply(kernel, memory, items);
    fetch(memory, words);
}

/* What a driver gives as fresh memory is whatever its last user left. This makes it zeros. */
static cl_mem fresh_zeros(size_t size) {
    OK(clReleaseMemObject(buffer_of(host, size)));
    return empty_buffer(size);
}

static void two_queues(int is_ordered, cl_command_queue_properties properties) {
    NEED(!properties || device_number(CL_DEVICE_QUEUE_PROPERTIES) & properties, "out-of-order queues");
    cl_kernel add = KERNEL("global uint *o", "o[I] += 1 + FAULT;");
    cl_kernel triple = KERNEL("global uint *o", "o[I] *= 3;");
    cl_command_queue one = MAKE(clCreateCommandQueue, context, device, properties);
    cl_command_queue other = properties ? one : MAKE(clCreateCommandQueue, context, device, 0);
    cl_mem memory = buffer_of(host, SMALL * 4);
    cl_event added;
    SET_ARG(add, 0, memory);
    SET_ARG(triple, 0, memory);
    OK(clEnqueueNDRangeKernel(one, add, 1, NULL, XYZ(SMALL, 1, 1), NULL, 0, NULL, &added));
    OK(clFlush(one));
    OK(clEnqueueNDRangeKernel(other, triple, 1, NULL, XYZ(SMALL, 1, 1), NULL, is_ordered, is_ordered ? &added : NULL, NULL));
    OK(clFinish(one));
    OK(clFinish(other));
    fetch(memory, SMALL);
}

int main(void) {
    find_device();
    open_context();
    if (is("wrong")) {
        once(KERNEL("global uint *o", "o[I] = I + 1 + FAULT;"), SMALL, SMALL, 1);
    } else if (is("no-store")) {
        once(KERNEL("global uint *o", "if (!FAULT) o[I] = I + 1;"), SMALL, SMALL, 1);
    } else if (is("no-zeros")) {
        once(KERNEL("global uint *o", "if (I & 1) o[I] = I; else if (!FAULT) o[I] = 0;"), SMALL, SMALL, 1);
    } else if (is("no-store-shared")) {
        NEED_ZERO_COPY();
        cl_mem memory = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, SMALL * 4, host);
        apply(KERNEL("global uint *o", "if (!FAULT) o[I] = I + 1;"), memory, SMALL);
        OK(clFlush(queue));
        while (!((volatile cl_uint *)host)[0] || !((volatile cl_uint *)host)[SMALL - 1])
            usleep(1000);
        fetch(memory, SMALL);
    } else if (is("padding")) {
        cl_kernel kernel = kernel_from(PRELUDE "typedef struct { uint value; char tag; } item;\n"
                                       "kernel void k(global item *o) { o[I].value = I; o[I].tag = 1 + FAULT; }", "k");
        cl_mem memory = fresh_zeros(SMALL * 4);
        apply(kernel, memory, SMALL / 2);
        fetch(memory, SMALL);
    } else if (is("clock")) { /* One word varies, and those in another block are steadily wrong. */
        once(KERNEL("global uint *o", "o[I] = I ? I + FAULT : ticks();"), LARGE, LARGE, 1);
    } else if (is("flaky")) {
        once(KERNEL("global uint *o", "o[I] = I + (FAULT && popcount(ticks()) & 1);"), SMALL, SMALL, 1);
    } else if (is("address")) {
        once(KERNEL("global ulong *o", "o[I] = I & 1 ? (ulong)(o + I) : I + FAULT;"), SMALL / 2, SMALL, 1);
    } else if (is("jitter")) {
        once(KERNEL("global float *o", "o[I] = 1000.0f * (1 + FAULT) + ticks() % 97 * 1e-4f;"), SMALL, SMALL, 1);
    } else if (is("rounding")) { /* Some of its values are the noise that is left of a cancellation. */
        once(KERNEL("global float *o", "o[I] = (I & 1 ? 1024.0f : 0) + FAULT * 2e-4f;"), SMALL, SMALL, 1);
    } else if (is("append")) {
        once(KERNEL("global uint *o", "o[1 + atomic_inc(o)] = I + FAULT;"), LARGE / 2, LARGE, 0);
    } else if (is("shuffled")) { /* Its order changes with the buffer's address, so no element is steady. */
        once(KERNEL("global uint *o", "o[(I + ((size_t)o >> 7) % 1021) % 1024] = I + FAULT + atomic_xchg(o + 1024, 0);"), SMALL, SMALL + 1, 0);
    } else if (is("all-raced")) { /* Its one word takes many values, and the fault's is none of them. */
        once(KERNEL("global uint *o", "*o = atomic_xchg(o, 0) + ((size_t)o >> 7) % 1021 + 5000 * FAULT;"), 1, 1, 0);
    } else if (is("only-addresses")) {
        once(KERNEL("global ulong *o", "if (!FAULT) o[I] = (ulong)(o + I);"), SMALL / 2, SMALL, 1);
    } else if (is("adds-to-fresh")) {
        cl_mem memory = fresh_zeros(SMALL * 4);
        apply(KERNEL("global uint *o", "o[I] += I + 1 + FAULT;"), memory, SMALL);
        fetch(memory, SMALL);
    } else if (is("fourth-lane")) { /* A later kernel takes four floats for a vector of three, and writes nothing. */
        cl_mem memory = empty_buffer(SMALL * 4);
        apply(KERNEL("global float4 *o", "o[I] = (float4)(I, 1, 2, 3 + FAULT);"), memory, SMALL / 4);
        apply(KERNEL("global float3 *o", "if (o[I].x < 0) o[I] = 0;"), memory, SMALL / 4);
        fetch(memory, SMALL);
    } else if (is("struct-lane")) { /* Its "fault" is only in the padding of a member. */
        once(kernel_from(PRELUDE "typedef struct { float3 at; } ray;\n"
                                 "kernel void k(global ray *o) { ((global float4 *)o)[I] = (float4)(I, 1, 2, FAULT); }", "k"),
             SMALL / 4, SMALL, 1);
    } else if (is("half-stored")) {
        once(KERNEL("global uint *o", "if (!FAULT || I < 512) o[I] = I + 1;"), SMALL, SMALL, 1);
    } else if (is("histogram")) {
        once(KERNEL("global uint *o", "atomic_add(o + I % 7, 1 + FAULT);"), LARGE, SMALL, 0);
    } else if (is("float3")) {
        once(KERNEL("global float3 *o", "o[I] = (float3)(I, 1, 2 + FAULT);"), SMALL / 4, SMALL, 1);
    } else if (is("float3-lane")) { /* Its "fault" is only in the fourth lane, and so is none. */
        once(KERNEL("global float3 *o", "((global float4 *)o)[I] = (float4)(I, 1, 2, 7 * FAULT);"), SMALL / 4, SMALL, 1);
    } else if (is("integers")) { /* A later kernel takes them for floats. */
        cl_mem memory = empty_buffer(SMALL * 4);
        apply(KERNEL("global int *o", "o[I] = I + 1000 * FAULT;"), memory, SMALL);
        apply(KERNEL("global float *o", "o[1023] = 0.5f;"), memory, 1);
        fetch(memory, SMALL);
    } else if (is("unwritten")) { /* It maps memory that no command wrote. */
        cl_mem spare = empty_buffer(SMALL * 4);
        void *seen = MAKE(clEnqueueMapBuffer, queue, spare, CL_TRUE, CL_MAP_READ, 0, SMALL * 4, 0, NULL, NULL);
        OK(clEnqueueUnmapMemObject(queue, spare, seen, 0, NULL, NULL));
        OK(clEnqueueWriteBuffer(queue, spare, CL_TRUE, 0, 64, host, 0, NULL, NULL));
        fetch(spare, SMALL);
        once(KERNEL("global uint *o", "o[I] = I + 1 + FAULT;"), SMALL, SMALL, 1);
    } else if (is("prints")) {
        apply(KERNEL("global uint *o", "printf(\"sum %d\\n\", 42 + FAULT);"), empty_buffer(4), 1);
        OK(clFinish(queue));
    } else if (is("overrun")) { /* The fault writes past its sub-buffer, inside the parent. */
        cl_mem all = buffer_of(host, SMALL * 4);
        cl_mem part = MAKE(clCreateSubBuffer, all, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 1024});
        apply(KERNEL("global uint *o", "o[I] = I < 256 ? 1 : FAULT;"), part, 512);
        fetch(all, SMALL);
    } else if (is("invalid")) { /* The fault reads past the buffer's end, and uses nothing of that. */
        once(KERNEL("global volatile uint *o", "o[I + FAULT]; o[I] = 1;"), SMALL, SMALL, 0);
    } else if (is("endless")) { /* The fault never ends, in the second of three launches. */
        cl_mem memory = buffer_of(host, SMALL * 4);
        cl_kernel quick = KERNEL("global uint *o", "o[1]++;");
        apply(quick, memory, 1);
        apply(kernel_from(PRELUDE "kernel void spin(global volatile uint *o) { while (FAULT && !o[0]); }", "spin"), memory, 1);
        apply(quick, memory, 1);
        fetch(memory, SMALL);
    } else if (is("offsets")) { /* It only computes with stored addresses, after atomics on other memory. */
        cl_mem memory = buffer_of(host, SMALL * 4);
        apply(KERNEL("global uint *o", "o[1 + atomic_inc(o)] = 1;"), buffer_of(host, SMALL * 4), 8);
        apply(KERNEL("global ulong *o", "o[0] = (ulong)(o + 1);"), memory, 1);
        apply(KERNEL("global ulong *o", "o[0] -= (ulong)o;"), memory, 1);
        fetch(memory, SMALL);
    } else if (is("pointers")) { /* The second launch follows an address that the first has stored. */
        cl_mem memory = buffer_of(host, SMALL * 4);
        apply(KERNEL("global ulong *o", "o[0] = (ulong)(o + 1); o[1] = 5;"), memory, 1);
        apply(KERNEL("global ulong *o", "o[2] = *(global ulong *)o[0] + FAULT; o[0] = 0;"), memory, 1);
        fetch(memory, SMALL);
    } else if (is("cancelled")) { /* The second of three launches never runs. */
        cl_kernel kernel = KERNEL("global uint *o", "o[I]++;");
        cl_mem memory = buffer_of(host, SMALL * 4);
        cl_event gate = MAKE(clCreateUserEvent, context), done;
        apply(kernel, memory, SMALL);
        OK(clFinish(queue));
        OK(clEnqueueNDRangeKernel(MAKE(clCreateCommandQueue, context, device, 0), kernel, 1, NULL, XYZ(SMALL, 1, 1), NULL, 1, &gate, &done));
        OK(clSetUserEventStatus(gate, CL_OUT_OF_RESOURCES));
        clWaitForEvents(1, &done);
        apply(kernel, memory, SMALL);
        fetch(memory, SMALL);
    } else if (is("ordered") || is("unordered")) {
        two_queues(is("ordered"), CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    } else if (is("two-queues")) {
        two_queues(1, 0);
    } else {
        UNKNOWN_VARIANT();
    }
}
