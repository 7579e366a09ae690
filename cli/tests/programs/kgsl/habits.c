/* One way of using the device for each argument. */
#include "client.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct job { u32 context; struct stream stream; struct memory data; };

static struct job new_job(void) {
    struct job job = {new_context(0), {allocate(1 << 16, 0)}};
    job.data = allocate(4096, USE_CPU_MAP);
    return job;
}

static void twice(struct job *job, u32 value) {
    job->data.cpu[0] = value;
    ADD(&job->stream, job->data.gpu + 4, job->data.gpu, job->data.gpu);
    run(job->context, &job->stream);
    REQUIRE(job->data.cpu[1] == 2 * value);
}

static void plain(void) {
    struct job job = new_job();
    for (u32 value = 1; value <= 3; value++)
        twice(&job, value);
}

static void dlsym_mmap(void) {
    map = dlsym(dlopen("libc.so.6", RTLD_NOW), "mmap");
    plain();
}

static void *system_mmap(void *address, size_t len, int protection, int flags, int fd, off_t offset) {
    return (void *)syscall(SYS_mmap, address, len, protection, flags, fd, offset);
}

static void raw_mmap(void) {
    struct job job = new_job();
    map = system_mmap;
    job.data = allocate(4096, USE_CPU_MAP);
    for (u32 value = 1; value <= 3; value++)
        twice(&job, value);
}

/* Where addresses are not random, a replay has its own libraries here. */
static void beside_libraries(void) {
    struct job job = new_job();
    map = dlsym(dlopen("libc.so.6", RTLD_NOW), "mmap");
    job.data = allocate(4 << 20, USE_CPU_MAP);
    twice(&job, 1);
}

/* A freed object that is still mapped keeps later ones from its address. */
static void holes(void) {
    struct memory freed = allocate(3 * 4096, 0);
    REQUIRE(!TO(0x46, &((struct release){.id = freed.id})));
    plain();
}

/* Memory is the process's, so one open file can run commands in another's objects. */
static void descriptors(void) {
    struct job job = new_job();
    int first = device;
    REQUIRE((device = openat(AT_FDCWD, "/dev/kgsl-3d0", O_RDWR | O_CLOEXEC)) >= 0);
    job.context = new_context(0);
    twice(&job, 1);
    int copy = fcntl(device, F_DUPFD_CLOEXEC, 0);
    REQUIRE(!close(first) && !close(device) && (device = dup2(copy, 100)) == 100 && !close(copy));
    twice(&job, 2);
    release(job.data);
    REQUIRE(!munmap(job.stream.memory.cpu, job.stream.memory.size) && !close(device));
    open_device();
    plain();
}

static void churn(void) {
    struct job job = new_job();
    for (u32 round = 1; round <= 6; round++) {
        release(job.data);
        job.data = allocate(4096 * round, round % 2 ? 0 : USE_CPU_MAP);
        twice(&job, round);
    }
}

static void many_buffers(void) {
    struct job job = new_job();
    static struct entry buffers[2000], objects[2000];
    for (u32 index = 0; index < 2000; index++) {
        STORE(&job.stream, job.data.gpu + index % 1024 * 4, index);
        buffers[index] = cut(&job.stream);
        objects[index] = (struct entry){0, job.data.gpu, 4096, 8, job.data.id};
    }
    struct command command = command_for(job.context, buffers, 2000);
    command.objects = POINTER(objects), command.object_size = 32, command.object_count = 2000;
    REQUIRE(!ASK(0x4a, &command) && !wait_for(job.context, command.timestamp, 0));
    REQUIRE(job.data.cpu[0] == 1024);
}

/* It learns of completion from the timestamp page, with no ioctl. */
static void timestamp_page(void) {
    u64 shadow[3];
    REQUIRE(!ASK(0x02, &((struct property){2, 0, POINTER(shadow), sizeof shadow})));
    volatile u32 *page = mmap(NULL, shadow[1], PROT_READ, MAP_SHARED, device, shadow[0]);
    REQUIRE(page != MAP_FAILED);
    struct job job = new_job();
    STORE(&job.stream, job.data.gpu, 5);
    u32 timestamp = submit_after(job.context, &job.stream, NULL, 0);
    while (page[job.context * 10 + 2] != timestamp)
        usleep(100);
    REQUIRE(job.data.cpu[0] == 5);
}

/* The GPU waits for a word that the CPU writes only after the submission. */
static void gpu_waits(void) {
    struct job job = new_job();
    struct memory flag = allocate(4096, GPU_READ_ONLY);
    PACKET(&job.stream, 0x3c, 0x13, SPLIT(flag.gpu), 9, -1, 32);
    ADD(&job.stream, job.data.gpu, flag.gpu, flag.gpu);
    u32 timestamp = submit_after(job.context, &job.stream, NULL, 0);
    flag.cpu[0] = 9;
    usleep(20000);
    REQUIRE(!wait_for(job.context, timestamp, 0) && job.data.cpu[0] == 18);
    twice(&job, 4);
}

static void reads_clock(void) {
    struct job job = new_job();
    struct memory time = allocate(4096, 0);
    PACKET(&job.stream, 0x3e, 0x980 | 2 << 18 | 1 << 30, SPLIT(time.gpu));
    twice(&job, 1);
}

static void *thread(void *job) {
    for (u32 value = 1; value <= 10; value++)
        twice(job, value);
    return NULL;
}

static void threads(void) {
    struct job jobs[2] = {new_job(), new_job()};
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, thread, jobs));
    thread(jobs + 1);
    pthread_join(other, NULL);
}

/* Each process has an address space of its own, so both use the same addresses at once. */
static void processes(void) {
    struct job job = new_job();
    twice(&job, 7);
    if (!fork()) {
        execl("/proc/self/exe", "habits", "plain", NULL);
        _exit(1);
    }
    int status;
    REQUIRE(wait(&status) > 0 && status == 0);
    twice(&job, 8);
}

int main(int count, char **arguments) {
#define HABIT(name) {#name, name}
    struct { const char *name; void (*run)(void); } habits[] = {
        HABIT(plain), HABIT(dlsym_mmap), HABIT(raw_mmap), HABIT(holes), HABIT(beside_libraries),
        HABIT(descriptors), HABIT(churn), HABIT(many_buffers),
        HABIT(timestamp_page), HABIT(gpu_waits), HABIT(reads_clock), HABIT(threads), HABIT(processes),
    };
    open_device();
    for (size_t index = 0; count == 2 && index < sizeof habits / sizeof *habits; index++)
        if (!strcmp(arguments[1], habits[index].name)) {
            habits[index].run();
            puts("done");
            return 0;
        }
    REQUIRE(!"the argument names a habit");
}
