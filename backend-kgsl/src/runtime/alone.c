/* The same program as main.c, for aarch64 or x86-64 Linux with no C library: alone < frames > results */
#if !__STDC_HOSTED__
#include <stddef.h>

typedef long off_t;
enum { EINTR = 4, O_RDONLY = 0, O_RDWR = 2, O_CLOEXEC = 02000000, PROT_READ = 1, PROT_WRITE = 2 };
enum { MAP_SHARED = 1, MAP_PRIVATE = 2, MAP_ANONYMOUS = 0x20 };
#define MAP_FAILED ((void *)-1)
static int errno;

#ifdef __aarch64__
enum { OPENAT = 56, CLOSE = 57, READ = 63, WRITE = 64, PREAD = 67, IOCTL = 29, MMAP = 222, MUNMAP = 215, EXIT = 94 };
__asm__(".text\n.globl _start\n_start: mov x0, sp\nbl start\n"
        "enter: mov x8, x6\nsvc 0\nret");
#else
enum { OPENAT = 257, CLOSE = 3, READ = 0, WRITE = 1, PREAD = 17, IOCTL = 16, MMAP = 9, MUNMAP = 11, EXIT = 231 };
__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\ncall start\n"
        "enter: mov %rcx, %r10\nmov 8(%rsp), %rax\nsyscall\nret");
#endif
__attribute__((visibility("hidden"))) long enter(long, long, long, long, long, long, long number);

static long checked(long result) { return result < 0 && result > -4096 ? (errno = (int)-result, -1) : result; }
#define CALL(number, a, b, c, d, e, f) checked(enter((long)(a), (long)(b), (long)(c), (long)(d), e, f, number))
#define open(path, flags) (int)CALL(OPENAT, -100, path, flags, 0, 0, 0)
#define close(file) CALL(CLOSE, file, 0, 0, 0, 0, 0)
#define read(file, to, len) CALL(READ, file, to, len, 0, 0, 0)
#define write(file, from, len) CALL(WRITE, file, from, len, 0, 0, 0)
#define pread(file, to, len, offset) CALL(PREAD, file, to, len, offset, 0, 0)
#define ioctl(file, request, argument) CALL(IOCTL, file, request, argument, 0, 0, 0)
#define mmap(at, len, rights, flags, file, offset) (void *)CALL(MMAP, at, len, rights, flags, file, offset)
#define munmap(at, len) CALL(MUNMAP, at, len, 0, 0, 0, 0)

/* `volatile` keeps the compiler from making these loops calls to themselves. */
void *memcpy(void *to, const void *from, size_t len) {
    typedef __attribute__((may_alias)) long word;
    size_t done = 0;
    for (; ((size_t)to | (size_t)from) % 8 == 0 && done + 8 <= len; done += 8)
        *(volatile word *)((char *)to + done) = *(const word *)((const char *)from + done);
    for (; done < len; done++)
        ((volatile char *)to)[done] = ((const char *)from)[done];
    return to;
}

void *memset(void *to, int byte, size_t len) {
    while (len)
        ((volatile char *)to)[--len] = (char)byte;
    return to;
}

int main(int argc, char **argv);
void start(long *stack) { CALL(EXIT, main((int)stack[0], (char **)stack + 1), 0, 0, 0, 0, 0); }
#endif

#include "model.c"

/* Returns how many of the bytes were moved. */
static size_t move(int file, char *bytes, size_t size) {
    size_t done = 0;
    for (long now = 1; done < size && now > 0; done += now > 0 ? (size_t)now : 0)
        now = file ? write(file, bytes + done, size - done) : read(file, bytes + done, size - done);
    return done;
}

static const char *run(struct model *m) {
    static const size_t input_sizes[] = INPUT_SIZES, output_sizes[] = OUTPUT_SIZES;
    const void *inputs[COUNT(input_sizes)];
    void *outputs[COUNT(output_sizes)];
    size_t frame = 0, result = 0;
    for (size_t port = 0; port < COUNT(inputs); port++)
        frame += input_sizes[port];
    for (size_t port = 0; port < COUNT(outputs); port++)
        result += output_sizes[port];
    /* A model with no input makes one step for each byte. */
    frame += !frame;
    char *bytes = mmap(NULL, frame + result, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return "out of memory";
    for (size_t port = 0, at = 0; port < COUNT(inputs); at += input_sizes[port++])
        inputs[port] = bytes + at;
    for (size_t port = 0, at = frame; port < COUNT(outputs); at += output_sizes[port++])
        outputs[port] = bytes + at;
    for (size_t got; (got = move(0, bytes, frame));) {
        if (got < frame)
            return "the last frame is cut short";
        if (step(m, inputs, outputs))
            return model_error(m);
        if (move(1, bytes + frame, result) < result)
            return "cannot write the results";
    }
    return NULL;
}

int main(int argc, char **argv) {
    struct model *m;
    char *slash = NULL, line[300];
    for (char *it = argv[0]; *it; it++)
        slash = *it == '/' ? it : slash;
    /* The data is beside the program. */
    if (slash)
        *slash = 0;
    const char *error = model_init(&m, slash ? argv[0] : ".", argc > 1 ? argv[1] : NULL) ? model_error(m) : run(m);
    if (error)
        move(2, line, append(line, append(line, append(line, 0, 300, "alone: "), 300, error), 300, "\n"));
    model_free(m);
    return error ? 2 : 0;
}
