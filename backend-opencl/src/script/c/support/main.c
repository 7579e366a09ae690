/* Chooses a device, and runs the tape on it. */
#include "support.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define USAGE                                                                                      \
    "usage: replay [--device INDEX|NAME] [--loop N] [--options BUILD_OPTIONS] [--tolerance X]\n"   \
    "Exit status: 0 nothing differs, 1 something does or the driver failed, 2 it could not run."

/* Set for the process that ask_another_process starts. */
#define AGAIN "REPLAY_AGAIN"

cl_device_id device;
cl_context context;
cl_command_queue queue;
const char *extra_options = "";

void require(cl_int status, const char *what) {
    if (status != CL_SUCCESS) {
        printf("FAILED with status %d: %s\n", (int)status, what);
        exit(1);
    }
}

void give_up(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    fputs("replay: ", stderr);
    vfprintf(stderr, format, rest);
    fputc('\n', stderr);
    va_end(rest);
    exit(2);
}

void *allocate(size_t size) {
    void *bytes = calloc(size + 1, 1);
    if (!bytes)
        give_up("out of memory");
    return bytes;
}

char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || fseeko(file, 0, SEEK_END))
        give_up("cannot read %s", path);
    *size = (size_t)ftello(file);
    char *bytes = allocate(*size);
    rewind(file);
    if (fread(bytes, 1, *size, file) != *size)
        give_up("cannot read %s", path);
    fclose(file);
    return bytes;
}

/* A device's name, its platform's name, and its driver's version. */
static void describe(cl_device_id id, char names[3][256]) {
    cl_platform_id platform = NULL;
    memset(names, 0, 3 * sizeof *names);
    clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    clGetDeviceInfo(id, CL_DEVICE_NAME, 255, names[0], NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, 255, names[1], NULL);
    clGetDeviceInfo(id, CL_DRIVER_VERSION, 255, names[2], NULL);
}

static int contains(const char *text, const char *part) {
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i]))
            i++;
        if (!part[i])
            return 1;
    }
    return 0;
}

/* The device that was asked for, or else the one most like the recorded one. */
static void choose_device(const char *wanted) {
    cl_platform_id platforms[64];
    cl_uint platform_count = 0;
    int index = 0, best = 0;
    char names[3][256];
    clGetPlatformIDs(COUNT(platforms), platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < COUNT(platforms); p++) {
        cl_device_id devices[64];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, COUNT(devices), devices, &count);
        for (cl_uint d = 0; d < count && d < COUNT(devices); d++, index++) {
            int score = !wanted;
            describe(devices[d], names);
            if (wanted && strlen(wanted) < 3 && isdigit((unsigned char)*wanted))
                score = atoi(wanted) == index;
            else
                for (int i = 0; i < 3; i++)
                    score += wanted ? contains(names[i], wanted)
                                    : !strcmp(names[i], recorded_device[i]) << (2 - i);
            if (score > best) {
                best = score;
                device = devices[d];
            }
        }
    }
    if (!device)
        give_up(index ? "no OpenCL device matches --device" : "no OpenCL driver here has a device");
    describe(device, names);
    fprintf(stderr, "replay: running on %s (%s %s)\n", names[0], names[1], names[2]);
}

/* The files are beside the program, wherever it is run from. */
static void enter_own_folder(const char *program) {
    char *folder = strdup(program), *slash = folder ? strrchr(folder, '/') : NULL;
    if (slash) {
        slash[1] = 0;
        if (chdir(folder))
            give_up("cannot enter %s", folder);
    }
    free(folder);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double run_once(int is_counted) {
    start_checks(is_counted);
    free_the_rest();
    reset();
    CHECK(clFinish(queue));
    double start = seconds();
    run();
    CHECK(clFinish(queue));
    return seconds() - start;
}

/* Runs this program again, with the same options, and has it write to descriptor 3. */
static void ask_another_process(char **argv) {
    int ends[2];
    if (setenv(AGAIN, "1", 1) || pipe(ends))
        return;
    fflush(NULL);
    if (fork() == 0) {
        dup2(ends[1], 3);
        dup2(open("/dev/null", O_WRONLY), 1);
        dup2(1, 2);
        execv("/proc/self/exe", argv);
        _exit(2);
    }
    close(ends[1]);
    compare_suspects(ends[0]);
}

static double positive(const char *text) {
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number > 0))
        give_up("--tolerance takes one number, which bounds both the absolute and the relative error");
    return number;
}

int main(int argc, char **argv) {
    const char *wanted = NULL;
    long runs = 1;
    for (int i = 1; i < argc; i += 2) {
        const char *name = i + 1 < argc ? argv[i] : "", *value = argv[i + 1];
        if (!strcmp(name, "--device"))
            wanted = value;
        else if (!strcmp(name, "--options"))
            extra_options = value;
        else if (!strcmp(name, "--tolerance"))
            tolerance = positive(value);
        else if (strcmp(name, "--loop") || (runs = atol(value)) < 1)
            give_up(USAGE);
    }
    cl_int status;
    choose_device(wanted);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    require(status, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &status);
    require(status, "clCreateCommandQueue");
    if (!getenv(AGAIN))
        enter_own_folder(argv[0]);
    setup();
    if (getenv(AGAIN)) {
        run_once(1);
        write_suspects(3);
        return 0;
    }

    double least = 0, total = 0;
    for (long i = 0; i < runs; i++) {
        double time = run_once(1);
        least = i == 0 || time < least ? time : least;
        total += time;
    }
    if (runs > 1)
        printf("%ld runs: least %.3f ms, mean %.3f ms\n", runs, least * 1e3, total / (double)runs * 1e3);
    /* A result that changes when new memory holds something else is no fault of the driver's. */
    static const unsigned char fills[] = {0xa5, 0x5a, 0xa5};
    for (size_t i = 0; i < COUNT(fills) && has_suspects(); i++) {
        fill = fills[i];
        run_once(0);
    }
    if (has_suspects())
        ask_another_process(argv);
    return report_checks();
}
