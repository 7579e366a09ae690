/* Large memory, which the recorder reads in part or with several threads. */
#include "common.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

enum { SIZE = 8 << 20, COUNT_WORDS = SIZE / 4, ROUNDS = 12 };

static const char SOURCE[] = FAULT_PRELUDE
    "kernel void pick(global const uint *from, global uint *to, uint at, uint slot) {\n"
    "    to[slot] = from[at] + FAULT;\n"
    "}\n";

static int helper_threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[16] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        int file = open(path, O_RDONLY);
        count += read(file, name, sizeof name - 1) > 0 && strcmp(name, "gputape\n") == 0;
        close(file);
    }
    closedir(tasks);
    return count;
}

/* New frames, up by a write and by a map, and back by a read. */
static void frames(void) {
    cl_uint *model = malloc(SIZE);
    cl_mem buffer = empty_buffer(SIZE);
    for (int frame = 0; frame < 4; frame++) {
        pattern(model, COUNT_WORDS, frame);
        if (frame % 2) {
            void *mapped = MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, SIZE, 0, NULL, NULL);
            OK(clEnqueueUnmapMemObject(queue, buffer, memcpy(mapped, model, SIZE), 0, NULL, NULL));
        } else {
            OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, SIZE, model, 0, NULL, NULL));
        }
        run(advance, buffer, frame, model);
        verify_buffer("frame", buffer, model, SIZE);
    }
    fprintf(stderr, "%d helpers\n", helper_threads());
}

/* New frames through a map, for a kernel that takes them as `const`. */
static void mapped_frames(void) {
    cl_kernel pick = kernel_from(SOURCE, "pick");
    cl_mem buffer = empty_buffer(SIZE), result = empty_buffer(4);
    SET_ARG(pick, 0, buffer);
    SET_ARG(pick, 1, result);
    SET_ARG(pick, 2, 0);
    SET_ARG(pick, 3, 0);
    for (cl_uint frame = 1; frame <= 3; frame++) {
        cl_uint *mapped = MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, SIZE, 0, NULL, NULL);
        pattern(mapped, COUNT_WORDS, frame);
        cl_uint want = *mapped;
        OK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
        launch(pick, 1);
        verify_buffer("picked", result, &want, 4);
    }
}

/* Changes one word, or all, in the variant's way. */
static void change(cl_uint *own, cl_uint *alias, size_t at, cl_uint round) {
    int ends[2];
    if (is("system-call")) {
        REQUIRE(pipe(ends) == 0 && write(ends[1], &round, 4) == 4 && read(ends[0], own + at, 4) == 4);
    } else if (is("read-into")) {
        OK(clEnqueueReadBuffer(queue, buffer_of(&round, 4), CL_TRUE, 0, 4, own + at, 0, NULL, NULL));
    } else if (is("discarded") && round % 2) {
        REQUIRE(madvise((void *)((uintptr_t)(own + at) & -(uintptr_t)getpagesize()), 1, MADV_DONTNEED) == 0);
    } else if (is("rewritten") && round % 4 == 3) {
        pattern(own, COUNT_WORDS, round);
    } else {
        if (is("closed") && round == 4)
            for (int descriptor = 3; descriptor < 100; descriptor++)
                close(descriptor);
        if (is("forked") && round == 4 && (fork() ? wait(NULL) : (_exit(0), 0)) < 0)
            FAIL("no child");
        alias[at] = round;
    }
}

/* The program writes to host-pointer memory with no map, before each launch. */
static void host_pointer(void) {
    NEED_ZERO_COPY();
    cl_uint *own = (cl_uint *)pages(SIZE + 4096) + 32, *alias = own, want[ROUNDS];
    if (is("shared")) {
        int file = memfd_create("shared", 0);
        REQUIRE(ftruncate(file, SIZE) == 0);
        own = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        alias = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    pattern(own, COUNT_WORDS, 1);
    int is_queued = is("queued") || is("queued-writable");
    cl_mem_flags flags = CL_MEM_USE_HOST_PTR | (is("queued-writable") ? 0 : CL_MEM_READ_ONLY);
    cl_kernel pick = kernel_from(SOURCE, "pick");
    cl_mem results = empty_buffer(sizeof want);
    SET_ARG(pick, 0, MAKE(clCreateBuffer, context, flags, SIZE, own));
    SET_ARG(pick, 1, results);
    for (cl_uint round = 0; round < ROUNDS; round++) {
        cl_uint at = round == 6 ? 0 : round == 8 ? COUNT_WORDS - 1 : 150001 * (round + 1);
        change(own, alias, at, round);
        want[round] = own[at];
        SET_ARG(pick, 2, at);
        SET_ARG(pick, 3, round);
        launch(pick, 1);
        if (!is_queued)
            OK(clFinish(queue));
    }
    verify_buffer("picked", results, want, sizeof want);
}

int main(void) {
    start();
    (is("frames") ? frames : is("mapped") ? mapped_frames : host_pointer)();
}
