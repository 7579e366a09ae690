/* Queues launches, and ends the program with status 1 if one crashes or never ends. */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The launches that may still be running. They are counted from 0, and wrap around in `queued`. */
static struct {
    cl_event event;
    const char *what;
} queued[1024];
static unsigned long first, end;
/* It grows whenever anything happens. */
static unsigned long progress;
static double patience;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *volatile last_launch = "none";

/* Forgets the launches that have ended. The caller has the lock. */
static void collect(void) {
    for (; first < end; first++, progress++) {
        cl_event event = queued[first % COUNT(queued)].event;
        cl_int state = CL_COMPLETE;
        clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (state > CL_COMPLETE)
            return;
        require(state, queued[first % COUNT(queued)].what);
        clReleaseEvent(event);
    }
}

void note_progress(void) {
    pthread_mutex_lock(&lock);
    progress++;
    collect();
    pthread_mutex_unlock(&lock);
}

void launch(const char *what, cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global, const size_t *local) {
    if (end % COUNT(queued) == 0)
        finish();
    /* It counts as running already, because some drivers run it inside the call. */
    cl_event event;
    last_launch = what;
    require(clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, 0, NULL, &event), what);
    pthread_mutex_lock(&lock);
    queued[end % COUNT(queued)].event = event;
    queued[end++ % COUNT(queued)].what = what;
    progress++;
    pthread_mutex_unlock(&lock);
}

void finish(void) {
    CHECK(clFinish(queue));
    note_progress();
}

static void *watch(void *unused) {
    unsigned long seen = 0;
    for (double since = seconds();; nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL)) {
        pthread_mutex_lock(&lock);
        if (patience > 0)
            collect();
        since = progress == seen && patience > 0 ? since : seconds();
        seen = progress;
        if (patience > 0 && seconds() - since > patience) {
            printf("FAILED: %s has not ended after %.0f s (--timeout waits longer)\n",
                   first < end ? queued[first % COUNT(queued)].what : last_launch, patience);
            fflush(stdout);
            _exit(1);
        }
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void crashed(int number) {
    const char *parts[] = {"FAILED: the driver crashed; the last to be queued was ", last_launch, "\n"};
    for (size_t i = 0; i < COUNT(parts) && write(1, parts[i], strlen(parts[i])) > 0; i++)
        continue;
    _exit(number != 0);
}

void start_watching(void) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    pthread_t thread;
    for (size_t i = 0; i < COUNT(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_handler = crashed}, NULL);
    if (pthread_create(&thread, NULL, watch, NULL))
        give_up("cannot start a thread");
}

void set_patience(double limit) {
    pthread_mutex_lock(&lock);
    patience = limit;
    progress++;
    pthread_mutex_unlock(&lock);
}
