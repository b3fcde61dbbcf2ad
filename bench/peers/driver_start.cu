/* The driver's own start-up: a process that opens the first GPU and does nothing with it. */
#include <cuda.h>

#include <cstdio>

int main()
{
    CUdevice device;
    CUcontext context;
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device) ||
        cuCtxSetCurrent(context) || cuCtxSynchronize()) {
        std::fputs("the driver cannot open a GPU\n", stderr);
        return 1;
    }
    std::puts("@");
    return std::fflush(stdout);
}
