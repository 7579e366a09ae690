/* What a process may do around its OpenCL calls. */
#include "common.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

static void reap(pid_t child) {
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void become_child(char *self) {
    execv(self, (char *[]){self, "child", NULL});
    _exit(1);
}

static void last_words(void) { round_trip(advance, 2); }

static void close_all(void) {
    for (int descriptor = 3; descriptor < 4096; descriptor++)
        close(descriptor);
}

/* The program's own files take the numbers that it closed, and nothing else may write to them. */
static void closes_descriptors(void) {
    close_all();
    start();
    round_trip(carry, 1);
    /* A GPU's driver needs its descriptors; a CPU's has none. */
    if (device_number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU)
        close_all();
    for (int i = 0; i < 32; i++)
        REQUIRE(open("own-file", O_CREAT | O_RDWR, 0666) >= 0);
    enum { SIZE = 24 << 20 };
    void *bulk = malloc(SIZE);
    noise(bulk, SIZE, 1);
    verify_buffer("bulk", buffer_of(bulk, SIZE), bulk, SIZE);
    round_trip(advance, 2);
    struct stat own;
    REQUIRE(stat("own-file", &own) == 0 && own.st_size == 0);
}

int main(int argc, char **argv) {
    pid_t child;
    if (is("child")) {
        start();
        round_trip(advance, 7);
    } else if (is("fork-first")) {
        /* A driver's threads do not survive a fork, so only the platform is looked at before it. */
        OK(clGetPlatformIDs(1, &platform, NULL));
        if ((child = fork()) == 0) {
            start();
            round_trip(advance, 7);
            exit(0);
        }
        reap(child);
        start();
        round_trip(carry, 1);
    } else if (is("fork-later")) {
        /* The child changes its copy of a kernel's argument, which is nothing to the parent. */
        start();
        cl_uint model[WORDS];
        cl_mem data = seeded_buffer(model, 1);
        run(advance, data, 5, model);
        OK(clFinish(queue));
        if ((child = fork()) == 0)
            _exit(clSetKernelArg(advance, 1, 4, &(cl_uint){999}) != CL_SUCCESS);
        reap(child);
        launch(advance, WORDS);
        advance_on_host(model, WORDS, 5);
        verify_buffer("parent", data, model, BYTES);
    } else if (is("fork-exec")) {
        start();
        round_trip(carry, 1);
        if ((child = fork()) == 0)
            become_child(argv[0]);
        reap(child);
        round_trip(carry, 2);
    } else if (is("exec")) {
        start();
        round_trip(carry, 1);
        become_child(argv[0]);
    } else if (is("atexit")) {
        start();
        round_trip(carry, 1);
        /* Handlers run in reverse, so this one runs while the driver is still whole. */
        cl_uint model[WORDS];
        run(advance, seeded_buffer(model, 1), 5, model);
        OK(clFinish(queue));
        atexit(last_words);
    } else if (is("closes-descriptors")) {
        closes_descriptors();
    } else {
        UNKNOWN_VARIANT();
    }
}
