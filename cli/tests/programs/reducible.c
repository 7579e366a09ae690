/* A kernel on one line, in which -DFAULT=1 changes a value and -DFAULT=2 cannot be built. */
#include "common.h"

int main(void) {
    find_device();
    open_context();
    cl_kernel kernel = kernel_from(
        "#ifndef FAULT\n#define FAULT 0\n#endif\n"
        "int unused(int a){return a;}int twice(int a){return 2*a;}/* } */kernel void k(global int*spare,global int*y){"
        "local int shared[8];int i=get_local_id(0),sum;shared[i]=twice(i)+1;barrier(CLK_LOCAL_MEM_FENCE);"
        "sum=shared[7-i]?FAULT:0;for(int n=0;n<3;n++)spare[get_global_id(0)]+=n;"
        "if(i<8){y[get_global_id(0)]=sum;}else y[0]=1;char fits[FAULT==2?-1:1];}",
        "k");
    cl_uint words[WORDS];
    cl_mem y = seeded_buffer(words, 1);
    SET_ARG(kernel, 0, seeded_buffer(words, 2));
    SET_ARG(kernel, 1, y);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, XYZ(WORDS, 1, 1), XYZ(8, 1, 1), 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, y, CL_TRUE, 0, BYTES, words, 0, NULL, NULL));
}
