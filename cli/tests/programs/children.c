/* Starts a child in each way that the C library has, after spoiling its own environment as the first
 * argument says. The child is this program, unless the second argument names another. */
#include "common.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <wordexp.h>

#define WAY(name) (strcmp(way, name) == 0)
/* Enough to pass the registers of any processor. */
#define WORDS_OF(way) child, "leaf", way, "3", "4", "5", "6", "7", "8", "it's 9"

static char *child;

static void become(char *way) {
    char *words[] = {WORDS_OF(way), NULL}, *own[] = {"OCL_ICD_VENDORS=/dev/null", NULL};
    if (WAY("execl"))
        execl(child, WORDS_OF(way), NULL);
    if (WAY("execle"))
        execle(child, WORDS_OF(way), NULL, own);
    if (WAY("execlp"))
        execlp(child, WORDS_OF(way), NULL);
    if (WAY("execv") || WAY("vfork"))
        execv(child, words);
    if (WAY("execve"))
        execve(child, words, own);
    if (WAY("execvp"))
        execvp(child, words);
    if (WAY("execvpe"))
        execvpe(child, words, own);
    if (WAY("fexecve"))
        fexecve(open(child, O_RDONLY), words, own);
    if (WAY("execveat"))
        execveat(open(child, O_PATH), "", words, own, AT_EMPTY_PATH);
    if (WAY("dlsym"))
        ((__typeof__(execv) *)dlsym(dlopen("libc.so.6", RTLD_LAZY), "execv"))(child, words);
    _exit(1);
}

static void start_by(char *way) {
    char *words[] = {WORDS_OF(way), NULL}, *line, *expanded;
    REQUIRE(asprintf(&line, "'%s' leaf %s 3 4 5 6 7 8 \"it's 9\"", child, way) > 0);
    REQUIRE(asprintf(&expanded, "$(%s && echo ran)", line) > 0);
    pid_t pid;
    int status;
    wordexp_t result;
    if (WAY("system")) {
        REQUIRE(system(line) == 0 && system("exit 3") == 3 << 8 && system(NULL));
        return;
    } else if (WAY("popen")) {
        REQUIRE(pclose(popen(line, "r")) == 0);
        return;
    } else if (WAY("wordexp")) {
        REQUIRE(wordexp(expanded, &result, 0) == 0 && result.we_wordc == 1);
        return;
    } else if (WAY("posix_spawn")) {
        REQUIRE(posix_spawn(&pid, child, NULL, NULL, words, environ) == 0);
    } else if (WAY("posix_spawnp")) {
        REQUIRE(posix_spawnp(&pid, child, NULL, NULL, words, environ) == 0);
    } else if (WAY("vfork")) {
        if ((pid = vfork()) == 0)
            become(way);
    } else if ((pid = fork()) == 0) {
        become(way);
    }
    REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
}

static int ask_often(void *count) {
    for (intptr_t i = 0; i < (intptr_t)count; i++)
        clGetPlatformIDs(0, NULL, &(cl_uint){0});
    return 0;
}

/* These run no fork handlers, and their children go on without an exec. */
static void copy_itself(void) {
    setenv("OCL_ICD_VENDORS", "/dev/null", 1);
    ask_often((void *)1);
    pid_t pid = _Fork();
    if (pid == 0)
        _exit(ask_often((void *)2));
    REQUIRE(waitpid(pid, NULL, 0) == pid);
    pid = clone(ask_often, (char *)pages(1 << 20) + (1 << 20), SIGCHLD, (void *)3);
    REQUIRE(waitpid(pid, NULL, 0) == pid);
    ask_often((void *)3);
}

int main(int argc, char **argv) {
    if (is("leaf")) {
        REQUIRE(argc == 10 && strcmp(argv[9], "it's 9") == 0 && getenv("OCL_ICD_VENDORS"));
        clGetPlatformIDs(0, NULL, &(cl_uint){0});
        return 0;
    }
    if (is("copies"))
        return copy_itself(), 0;
    child = argc > 2 ? argv[2] : argv[0];
    if (is("unset")) {
        unsetenv("LD_PRELOAD");
        setenv("GPUTAPE_PARTS", "", 1);
    } else if (!is("kept")) {
        clearenv();
    }
    for (int i = 0; is("vast") && i < 3000; i++) {
        char name[16];
        sprintf(name, "V%d", i);
        setenv(name, "1", 1);
    }
    /* With no driver to load, a child is quick. */
    setenv("OCL_ICD_VENDORS", "/dev/null", 1);
    REQUIRE(chdir("/") == 0);
    char *ways[] = {"execl",   "execle",  "execlp",      "execv",        "execve", "execvp",
                    "execvpe", "fexecve", "execveat",    "dlsym",        "vfork",  "system",
                    "popen",   "wordexp", "posix_spawn", "posix_spawnp"};
    for (size_t i = 0; i < COUNT(ways); i++)
        start_by(ways[i]);
    REQUIRE(is("kept") || !getenv("LD_PRELOAD"));
}
