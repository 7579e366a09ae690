/* Many threads, many processes, and calls from odd places. Each of those asks for the platform's name. */
#include "common.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

static atomic_int asked;
static pthread_barrier_t all_there;

static void *ask(void *waits) {
    char name[256];
    OK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
    asked++;
    if (waits)
        pthread_barrier_wait(&all_there);
    return NULL;
}

static void *set_many(void *unused) {
    for (unsigned i = 0; i < 2000000; i++)
        SET_ARG(carry, 1, 1);
    return unused;
}

static void on_alarm(int signal) {
    (void)signal;
    ask(NULL);
}

int main(void) {
    start();
    if (is("threads")) {
        pthread_t threads[256];
        pthread_barrier_init(&all_there, NULL, COUNT(threads));
        for (size_t i = 0; i < COUNT(threads); i++)
            threads[i] = spawn(ask, threads);
        for (size_t i = 0; i < COUNT(threads); i++)
            pthread_join(threads[i], NULL);
    } else if (is("short-threads")) {
        for (int i = 0; i < 5000; i++)
            pthread_join(spawn(ask, NULL), NULL);
    } else if (is("children")) {
        for (int i = 0; i < 100; i++, asked++)
            if (fork() == 0)
                _exit(ask(NULL) != NULL);
        for (int status; wait(&status) > 0;)
            REQUIRE(status == 0);
    } else if (is("orphan")) {
        pid_t parent = getpid();
        if (fork() == 0) {
            while (getppid() == parent)
                usleep(1000);
            usleep(300000);
            _exit(ask(NULL) != NULL);
        }
        asked++;
    } else if (is("no-descriptors")) {
        struct rlimit usual;
        getrlimit(RLIMIT_NOFILE, &usual);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max});
        while (open("/dev/null", O_RDONLY) >= 0)
            continue;
        pthread_join(spawn(ask, NULL), NULL);
        REQUIRE(fcntl(0, F_GETFD) >= 0 && wait(NULL) < 0);
        setrlimit(RLIMIT_NOFILE, &usual);
    } else if (is("other-user")) {
        if (fork() == 0)
            _exit(setuid(65534) || ask(NULL));
        for (int status; wait(&status) > 0;)
            REQUIRE(status == 0);
        ask(NULL);
    } else if (is("one-busy")) {
        ask(NULL);
        pthread_join(spawn(set_many, NULL), NULL);
    } else if (is("signals")) {
        /* Most of these interrupt a call that is being recorded. */
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
        while (asked < 300)
            SET_ARG(carry, 1, 1);
        signal(SIGALRM, SIG_IGN);
    } else {
        UNKNOWN_VARIANT();
    }
    round_trip(advance, 1);
    printf("asked %d\n", asked);
}
