/* A library that links a function which gputape does not know, and makes no other call of OpenCL. */
#define CL_TARGET_OPENCL_VERSION 300
#include "phone.h"

double add_up(void) { return clAddUpACME(1, 2, 3, 4, 5, 6, 7, 8, 9, 0.5); }
