/* Programs that each have a kernel `k`. With `twice`, they have the same source. */
#include "common.h"

int main(void) {
    find_device();
    open_context();
    const char *adds = "kernel void k(global uint *a) { a[get_global_id(0)] += 1; }";
    const char *scales = "kernel void k(global uint *a) { a[get_global_id(0)] *= 10; }";
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    for (int second = 0; second < 2; second++) {
        int scale = second && !is("twice");
        cl_kernel kernel = kernel_from(scale ? scales : adds, "k");
        SET_ARG(kernel, 0, data);
        launch(kernel, WORDS);
        for (int i = 0; i < WORDS; i++)
            model[i] = scale ? model[i] * 10 : model[i] + 1;
    }
    verify_buffer("both", data, model, BYTES);
}
