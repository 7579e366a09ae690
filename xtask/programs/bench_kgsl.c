/* `pages N COUNT` changes N pages of 256 MiB before each of COUNT submissions. `floor 0 COUNT` only
 * reads that memory. */
#include "../../cli/tests/programs/kgsl/client.h"
#include "result.h"

enum { SIZE = 256 << 20, PAGE_WORDS = 1024 };

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    long pages = atol(argv[2]), count = atol(argv[3]);
    open_device();
    u32 context = new_context(0);
    struct memory big = allocate(SIZE, WRITE_BACK);
    struct stream stream = {allocate(1 << 16, WRITE_BACK)};
    memset(big.cpu, 1, SIZE);
    if (!strcmp(argv[1], "floor"))
        return report(plain_read(big.cpu, SIZE, count));
    int64_t start = 0;
    for (long turn = -1; turn < count; turn++) {
        for (long page = 0; page < pages; page++)
            big.cpu[((turn + 1) * pages + page) * 617 % (SIZE / 4 / PAGE_WORDS) * PAGE_WORDS]++;
        stream.start = stream.end = 0;
        STORE(&stream, big.gpu + 8, turn);
        run(context, &stream);
        if (turn < 0)
            start = now();
    }
    return report((struct result){now() - start, 2 * count});
}
