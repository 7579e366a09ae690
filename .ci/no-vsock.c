/* Runs a command that cannot open a vsock, which no network namespace would confine. */
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define SKIP_IF(test, value, then, otherwise) BPF_JUMP(BPF_JMP | test | BPF_K, value, then, otherwise)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)

/* Not what a kernel without vsock would say, so that the check below is of the filter. */
#define DENIED EACCES

int main(int count, char **words) {
    struct sock_filter rules[] = {
        /* Other conventions number their calls differently, so they get none. */
        LOAD(arch),
        SKIP_IF(BPF_JEQ, AUDIT_ARCH_X86_64, 0, 6),
        LOAD(nr),
        SKIP_IF(BPF_JGE, __X32_SYSCALL_BIT, 4, 0),
        SKIP_IF(BPF_JEQ, SYS_socket, 0, 2),
        LOAD(args[0]),
        SKIP_IF(BPF_JEQ, AF_VSOCK, 1, 0),
        ANSWER(SECCOMP_RET_ALLOW),
        ANSWER(SECCOMP_RET_ERRNO | DENIED),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (count < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) ||
        socket(AF_VSOCK, SOCK_STREAM, 0) != -1 || errno != DENIED) {
        fprintf(stderr, "no-vsock: cannot deny vsock, so nothing is run\n");
        return 125;
    }
    execvp(words[1], words + 1);
    perror(words[1]);
    return 127;
}
