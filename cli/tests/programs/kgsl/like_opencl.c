/* Runs a "model" of three launches four times, with a new input each time. */
#include "like_opencl.h"

int main(void) {
    start_driver();
    u32 total = 0;
    for (u32 index = 0; index < 12; index++) {
        driver.data.cpu[INPUT] = 10 + index / 3;
        launch(index);
        REQUIRE(driver.data.cpu[OUTPUTS + index] == (total += 10 + index / 3));
    }
    printf("the total is %u\n", total);
}
