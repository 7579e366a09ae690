/* A library that reads its switch in a constructor, as OpenCV does. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void read_switch(void) {
    const char *value = getenv("OPENCV_OPENCL_CACHE_ENABLE");
    printf("switch: %s\n", value ? value : "unset");
}
