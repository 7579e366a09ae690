/* lodger FILE: runs a static program with no C library inside this process, where the simulator can be preloaded.
 * Its one system call instruction becomes an illegal one, and the handler makes the call through the C library. */
#define _GNU_SOURCE
#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static long forwarded(long number, long a, long b, long c, long d, long e, long f) {
    long result = number == SYS_openat   ? openat(a, (char *)b, c)
                  : number == SYS_close  ? close(a)
                  : number == SYS_ioctl  ? ioctl(a, b, c)
                  : number == SYS_mmap   ? (long)mmap((void *)a, b, c, d, e, f)
                  : number == SYS_munmap ? munmap((void *)a, b)
                                         : syscall(number, a, b, c, d, e, f);
    return result == -1 ? -errno : result;
}

#ifdef __aarch64__
/* `svc 0` and `ret` */
static const char CALL[] = {0x01, 0, 0, 0xd4, 0xc0, 0x03, 0x5f, 0xd6}, ILLEGAL[] = {0, 0, 0, 0};
#define START "mov sp, %0\nbr %1"

static void trapped(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    unsigned long long *x = machine->regs;
    x[0] = forwarded(x[8], x[0], x[1], x[2], x[3], x[4], x[5]);
    machine->pc += sizeof ILLEGAL;
}
#else
/* `syscall` and `ret` */
static const char CALL[] = {0x0f, 0x05, 0xc3}, ILLEGAL[] = {0x0f, 0x0b};
#define START "mov %0, %%rsp\njmp *%1"

static void trapped(int signal, siginfo_t *info, void *context) {
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    r[REG_RAX] = forwarded(r[REG_RAX], r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]);
    r[REG_RIP] += sizeof ILLEGAL;
}
#endif

int main(int argc, char **argv) {
    struct stat facts;
    int file = open(argv[1], O_RDONLY);
    assert(!fstat(file, &facts));
    char *bytes = mmap(NULL, facts.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    char *call = memmem(bytes, facts.st_size, CALL, sizeof CALL);
    assert(call);
    memcpy(call, ILLEGAL, sizeof ILLEGAL);

    enum { BASE = 0x400000, ROOM = 1 << 20 };
    int rights = PROT_READ | PROT_WRITE | PROT_EXEC, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    assert(mmap((void *)BASE, ROOM, rights, flags, -1, 0) == (void *)BASE);
    Elf64_Ehdr *header = (void *)bytes;
    Elf64_Phdr *parts = (void *)(bytes + header->e_phoff);
    for (Elf64_Phdr *part = parts; part < parts + header->e_phnum; part++) {
        assert(part->p_type != PT_INTERP && part->p_type != PT_DYNAMIC);
        if (part->p_type == PT_LOAD)
            memcpy((void *)part->p_vaddr, bytes + part->p_offset, part->p_filesz);
    }
    __builtin___clear_cache((char *)BASE, (char *)BASE + ROOM);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = trapped, .sa_flags = SA_SIGINFO}, NULL);

    _Alignas(16) long stack[] = {1, (long)argv[1], 0, 0};
    __asm__ volatile(START : : "r"(stack), "r"(header->e_entry) : "memory");
}
