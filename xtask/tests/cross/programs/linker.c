/* Prints LD_PRELOAD. It needs no C library, so that it can also stand in for a program's loader. */
static long call(long number, long a, long b, long c) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

enum { WRITE = 64, EXIT = 93 };

__attribute__((used)) static void run(long *stack) {
    for (char **entry = (char **)stack + stack[0] + 2; *entry; entry++) {
        const char *name = "LD_PRELOAD=", *at = *entry;
        while (*name && *name == *at) name++, at++;
        while (!*name && *at) call(WRITE, 1, (long)at++, 1);
    }
    call(EXIT, 0, 0, 0);
}

__asm__(".text\n.globl _start\n_start: mov x0, sp\nb run");
