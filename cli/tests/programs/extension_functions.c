/* Functions reached by pointer, from layers/extension_functions.c. */
#include "common.h"

int main(void) {
    start();
    REQUIRE(clGetExtensionFunctionAddressForPlatform(platform, "clNothingLikeThisACME") == NULL);
    /* The driver lacks this one, however well a recorder may know it. */
    REQUIRE(clGetExtensionFunctionAddressForPlatform(platform, "clImportMemoryARM") == NULL);
    if (is("known") || is("known-without-platform")) {
        const char *name = "clCreateCommandQueueWithPropertiesKHR";
        __typeof__(clCreateCommandQueueWithPropertiesKHR) *create =
            is("known") ? extension(name) : clGetExtensionFunctionAddress(name);
        NEED(create, name);
        queue = MAKE(create, context, device, NULL);
    } else if (is("unknown")) {
        /* More arguments than fit in registers, of both kinds. */
        double (*sum)(long, long, long, long, long, long, long, long, double) =
            extension("clAddUpACME");
        printf("sum: %g\n", sum(1, 2, 3, 4, 5, 6, 7, 8, 0.5));
    } else {
        UNKNOWN_VARIANT();
    }
    round_trip(advance, 1);
}
