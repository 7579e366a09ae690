/* Uses a large object in every way that page guards must follow. With "handler" it has a SIGSEGV
 * handler of its own, and with "crash" none, when it ends with a real fault. */
#include "client.h"

#include <pthread.h>
#include <signal.h>

enum { SIZE = 8 << 20, FAR = 1 << 18 };

static struct memory big;
static struct stream stream;
static u32 context;

/* Word `to` becomes the sum of two others. */
static void add(u32 to, u32 one, u32 other) {
    ADD(&stream, big.gpu + 4 * to, big.gpu + 4 * one, big.gpu + 4 * other);
    run(context, &stream);
}

static void *fill(void *first) {
    for (u32 at = (uintptr_t)first; at < SIZE / 4; at += 4096)
        big.cpu[at] = at;
    return NULL;
}

static void caught(int signal) { _exit(signal); }

int main(int count, char **arguments) {
    const char *variant = count > 1 ? arguments[1] : "";
    open_device();
    context = new_context(0);
    stream.memory = allocate(1 << 16, 0);
    big = allocate(SIZE, 0);
    big.cpu[0] = 3;
    add(1, 0, 0);
    /* An input beside a result, and then one that puts a result back to what it was before. */
    big.cpu[2] = 10;
    if (!strcmp(variant, "handler"))
        signal(SIGSEGV, caught);
    add(FAR, 1, 2);
    big.cpu[1] = 0;
    /* The program never looks at the result that this starts from. */
    add(2 * FAR, FAR, 1);
    REQUIRE(big.cpu[2 * FAR] == 16);

    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, fill, (void *)(100 + i)));
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    add(3 * FAR, 4096 + 101, 103);

    /* An ioctl's argument may lie in guarded memory. */
    struct information *information = (void *)(big.cpu + 5 * FAR);
    information->id = stream.memory.id;
    add(4, 3 * FAR, 0);
    REQUIRE(!ASK(0x47, information) && information->address == stream.memory.gpu);

    REQUIRE(!munmap(big.cpu, SIZE));
    big.cpu = map_object(big.id, SIZE);
    big.cpu[6 * FAR] = 1;
    add(7 * FAR, 4, 6 * FAR);
    printf("%u\n", big.cpu[7 * FAR]);
    fflush(stdout);
    if (*variant)
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}
