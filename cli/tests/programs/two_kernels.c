/* Two buffers, each written by its own kernel. The faulty one is launched first and read last. */
#include "common.h"

int main(void) {
    start();
    cl_uint good_model[WORDS], bad_model[WORDS];
    cl_mem good = seeded_buffer(good_model, 1), bad = seeded_buffer(bad_model, 2);
    run(advance, bad, 5, bad_model);
    run(carry, good, 6, good_model);
    verify_buffer("good", good, good_model, BYTES);
    verify_buffer("bad", bad, bad_model, BYTES);
}
