/* The process's devices, opened on first use and never closed. */
#ifndef MF_CORE_DEVICE_DEVICE_H
#define MF_CORE_DEVICE_DEVICE_H

#include "base/testing.h"
#include "core/device/backend.h"

/* Calls a function of the device's back end. Tests can fail each one that returns a status. */
#define MF_CALL(device, function, ...)                                                             \
    MF_FALLIBLE(#function, (device)->backend->function((device), __VA_ARGS__))

/* `name` as for mf_place_device. */
mf_status mf_device_open(const char *name, mf_device **out);

/* The device of a caller's stream, and of a caller's green context. */
mf_status mf_device_of_stream(void *stream, mf_device **out);
mf_status mf_device_of_green(void *green, mf_device **out);

#endif
