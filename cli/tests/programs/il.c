/* A program from SPIR-V: `data[i] = data[i] * factor + add`, where the factor is a
 * specialisation constant. */
#include "common.h"

#define OP(code, ...) (COUNT(((uint32_t[]){0, ##__VA_ARGS__})) << 16 | code), ##__VA_ARGS__

enum { MAIN = 1, GID, UINT, ULONG, ULONG3, GID_PTR, VOID, UINT_PTR, SIGNATURE, FACTOR, DATA, ADD,
       ENTRY, IDS, INDEX, PLACE, OLD, SCALED, NEW, BOUND };
enum { FACTOR_ID = 7, DEFAULT_FACTOR = 2 };

static const uint32_t module[] = {
    0x07230203, 0x00010000, 0, BOUND, 0,
    OP(17, 4), OP(17, 6), OP(17, 11),           /* Capability Addresses, Kernel, Int64 */
    OP(14, 2, 2),                               /* MemoryModel Physical64 OpenCL */
    OP(15, 6, MAIN, 0x6d6f7266, 0x006c695f, GID), /* EntryPoint Kernel "from_il" */
    OP(71, GID, 11, 28),                        /* Decorate BuiltIn GlobalInvocationId */
    OP(71, GID, 22),                            /* Decorate Constant */
    OP(71, FACTOR, 1, FACTOR_ID),               /* Decorate SpecId */
    OP(21, UINT, 32, 0), OP(21, ULONG, 64, 0),  /* TypeInt */
    OP(23, ULONG3, ULONG, 3),                   /* TypeVector */
    OP(32, GID_PTR, 1, ULONG3),                 /* TypePointer Input */
    OP(32, UINT_PTR, 5, UINT),                  /* TypePointer CrossWorkgroup */
    OP(19, VOID),                               /* TypeVoid */
    OP(33, SIGNATURE, VOID, UINT_PTR, UINT),    /* TypeFunction */
    OP(50, UINT, FACTOR, DEFAULT_FACTOR),       /* SpecConstant */
    OP(59, GID_PTR, GID, 1),                    /* Variable Input */
    OP(54, VOID, MAIN, 0, SIGNATURE),           /* Function */
    OP(55, UINT_PTR, DATA), OP(55, UINT, ADD),  /* FunctionParameter */
    OP(248, ENTRY),                             /* Label */
    OP(61, ULONG3, IDS, GID),                   /* Load */
    OP(81, ULONG, INDEX, IDS, 0),               /* CompositeExtract */
    OP(70, UINT_PTR, PLACE, DATA, INDEX),       /* InBoundsPtrAccessChain */
    OP(61, UINT, OLD, PLACE),                   /* Load */
    OP(132, UINT, SCALED, OLD, FACTOR),         /* IMul */
    OP(128, UINT, NEW, SCALED, ADD),            /* IAdd */
    OP(62, PLACE, NEW),                         /* Store */
    OP(253), OP(56),                            /* Return, FunctionEnd */
};

int main(void) {
    REQUIRE(is("core") || is("specialised") || is("extension"));
    find_device();
    open_context();
    NEED(device_text_has(CL_DEVICE_IL_VERSION, "SPIR-V"), "SPIR-V");
    __auto_type create = &clCreateProgramWithIL;
    if (is("extension"))
        create = extension("clCreateProgramWithILKHR");
    program = MAKE(create, context, module, sizeof module);
    cl_uint factor = is("specialised") ? 9 : DEFAULT_FACTOR;
    if (is("specialised"))
        OK(clSetProgramSpecializationConstant(program, FACTOR_ID, sizeof factor, &factor));
    cl_kernel kernel = MAKE(clCreateKernel, build(program, NULL), "from_il");

    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    run_on(queue, kernel, data, 5, NULL);
    for (size_t i = 0; i < WORDS; i++)
        model[i] = model[i] * factor + 5;
    verify_buffer("from IL", data, model, BYTES);
}
