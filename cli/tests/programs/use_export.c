/* Runs two copies of an exported model of `frames host` by turns, before and after a reset. */
#include "common.h"
#include "model.h"

int main(void) {
    static uint32_t frames[3][MODEL_COUNT_in_int], wanted[3][WORDS], got[WORDS], state[WORDS];
    REQUIRE(fread(frames, sizeof frames, 1, fopen("in0", "rb")) && fread(wanted, sizeof wanted, 1, fopen("out0", "rb")));
    struct model *models[2], *missing;
    REQUIRE(!model_init(&models[0], "exported", NULL) && !model_init(&models[1], "exported", "0"));
    for (int turn = 0; turn < 12; turn++) {
        struct model *model = models[turn % 2];
        REQUIRE(turn / 2 != 3 || !model_reset(model));
        REQUIRE(!model_step(model, frames[turn / 2 % 3], got, state));
        compare("a result", got, wanted[turn / 2 % 3], BYTES);
    }
    REQUIRE(model_init(&missing, "absent", NULL) && strstr(model_error(missing), "absent/data.bin"));
    REQUIRE(model_step(missing, frames[0], got, state) && model_reset(missing));
    model_free(models[0]), model_free(models[1]), model_free(missing);
}
