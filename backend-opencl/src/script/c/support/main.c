/* Chooses a device, and runs the tape on it. */
#include "judge.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define USAGE                                                                                      \
    "usage: replay [--device INDEX|NAME] [--loop N] [--options BUILD_OPTIONS] [--tolerance T]\n"   \
    "              [--timeout SECONDS] [--no-check]\n"                                             \
    "Exit status: 0 checked and right, 1 something differs or the driver failed, 2 it could not\n"  \
    "run, 3 inconclusive."

/* Gives the process of a later pass its fill and its number. */
#define PASS "REPLAY_PASS"

cl_device_id device;
cl_context context;
cl_command_queue queue;
const char *extra_options = "";

void require(cl_int status, const char *what) {
    if (status != CL_SUCCESS) {
        printf("FAILED with status %d: %s\n", (int)status, what);
        fflush(stdout);
        /* A driver may wait for its commands in `exit`. */
        _exit(1);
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

/* The same four texts as the tape has for its device. */
static void describe(cl_device_id id, char names[4][256]) {
    cl_platform_id platform = NULL;
    memset(names, 0, 4 * sizeof *names);
    clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    clGetDeviceInfo(id, CL_DEVICE_NAME, 255, names[0], NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, 255, names[1], NULL);
    clGetDeviceInfo(id, CL_DRIVER_VERSION, 255, names[2], NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_VERSION, 255, names[3], NULL);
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

/* The device that was asked for, or else the one most like the recorded one. Returns whether it is that. */
static int choose_device(const char *wanted) {
    cl_platform_id platforms[64];
    cl_uint platform_count = 0;
    int index = 0, best = 0;
    char names[4][256];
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
                                    : !strcmp(names[i], tape.device[i]) << (2 - i);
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
    int is_recorded = 1;
    for (int i = 0; i < 4; i++)
        is_recorded &= !strncmp(names[i], tape.device[i], 255);
    return is_recorded;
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

double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Gives program-scope variables their first values again. */
static void build_again(void) {
    size_t most = 0;
    clGetDeviceInfo(device, 0x104d /* CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE */, sizeof most, &most, NULL);
    if (!most && !has_variables)
        give_up("%s has program-scope variables, which this device cannot reset for a second run", tape.program_with_variables);
    setup();
}

static double run_once(long number, double timeout) {
    if (number && (has_variables || tape.program_with_variables))
        build_again();
    start_run(number);
    set_patience(timeout);
    free_the_rest();
    reset();
    finish();
    double start = seconds();
    run();
    finish();
    set_patience(0);
    return seconds() - start;
}

static char **arguments;

/* Runs this program again, which gives it other addresses. It reads which results are wanted from its
 * standard input, and writes them to descriptor 3. */
static int pass_in_new_process(int new_fill, int number) {
    char setting[32];
    int ends[2], status = -1;
    FILE *wanted = tmpfile();
    snprintf(setting, sizeof setting, "%d %d", new_fill, number);
    if (!wanted || setenv(PASS, setting, 1) || pipe(ends))
        return 0;
    write_wanted(wanted);
    rewind(wanted);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(wanted), 0);
        dup2(ends[1], 3);
        dup2(open("/dev/null", O_WRONLY), 1);
        dup2(1, 2);
        execv("/proc/self/exe", arguments);
        _exit(2);
    }
    close(ends[1]);
    FILE *results = fdopen(ends[0], "rb");
    pass_fill = new_fill;
    see_served(results);
    fclose(results);
    fclose(wanted);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* Makes the tape's objects lie elsewhere than in other passes. An allocator keeps sizes apart. */
static void shift_objects(int count) {
    static const size_t sizes[] = {64, 4 << 10, 3 << 20};
    void *zeros = allocate(3 << 20);
    for (int i = 0; i < 3 * count; i++)
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizes[i % 3], zeros, NULL);
    free(zeros);
}

/* A step has hung once it has taken far longer than the whole recording. */
static double usual_timeout(void) {
    cl_device_type type = 0;
    clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    return (20 * tape.seconds + 30) * (type == tape.device_type ? 1 : 20);
}

/* Oclgrind fails no call for an invalid access. It only reports it, in the file that this returns. */
static FILE *listen_to_oclgrind(void) {
    char name[256] = "", path[40];
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    FILE *log = strstr(name, "Oclgrind") ? tmpfile() : NULL;
    if (log) {
        sprintf(path, "/dev/fd/%d", fileno(log));
        setenv("OCLGRIND_LOG", path, 1);
    }
    return log;
}

/* Passes its reports on, and says whether any is of an invalid access. */
static int has_invalid_access(FILE *log) {
    static const char *const starts[] = {"Invalid read", "Invalid write", "Invalid memory", "Index (", "OCLGRIND FATAL ERROR"};
    int found = 0;
    for (char line[1024]; log && fgets(line, sizeof line, log); fputs(line, stderr))
        for (size_t i = 0; i < COUNT(starts); i++)
            found |= !strncmp(line, starts[i], strlen(starts[i]));
    return found;
}

int main(int argc, char **argv) {
    const char *wanted = NULL, *later = getenv(PASS), *bounds = tape.tolerance;
    long runs = 1;
    double timeout = 0;
    int is_checked = 1, number = 0;
    arguments = argv;
    for (int i = 1; i < argc; i++) {
        const char *name = argv[i];
        if (!strcmp(name, "--no-check"))
            is_checked = 0;
        else if (++i == argc)
            give_up(USAGE);
        else if (!strcmp(name, "--device"))
            wanted = argv[i];
        else if (!strcmp(name, "--options"))
            extra_options = argv[i];
        else if (!strcmp(name, "--tolerance"))
            bounds = argv[i];
        else if (!strcmp(name, "--timeout") ? !((timeout = atof(argv[i])) > 0) : strcmp(name, "--loop") || (runs = atol(argv[i])) < 1)
            give_up(USAGE);
    }
    if (bounds)
        set_tolerance(strcpy(allocate(strlen(bounds)), bounds));
    if (later && sscanf(later, "%d %d", &pass_fill, &number) == 2)
        serve_wanted(stdin, fdopen(3, "wb"));
    else
        enter_own_folder(argv[0]);
    start_watching();
    int is_own = choose_device(wanted) && !*extra_options;
    pass_fill = number ? pass_fill : is_checked ? first_fill(is_own) : NO_FILL;
    fill = pass_fill == NO_FILL ? 0 : (unsigned char)pass_fill;
    timeout = timeout > 0 ? timeout : usual_timeout();

    FILE *log = number || !is_checked ? NULL : listen_to_oclgrind();
    cl_int status;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    require(status, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &status);
    require(status, "clCreateCommandQueue");
    shift_objects(number);
    setup();
    double least = 0, total = 0;
    for (long i = 0; i < (number ? 1 : runs); i++) {
        double time = run_once(i, timeout);
        least = i == 0 || time < least ? time : least;
        total += time;
    }
    if (runs > 1)
        printf("%ld runs: least %.3f ms, mean %.3f ms\n", runs, least * 1e3, total / (double)runs * 1e3);
    if (number || !is_checked)
        return 0;
    if (has_invalid_access(log)) {
        puts("DIFFERS: Oclgrind reports an invalid access");
        return 1;
    }
    if (log)
        unsetenv("OCLGRIND_LOG");
    free_the_rest();
    make_more_passes(pass_in_new_process);
    return report();
}
