/* The part of the host that knows nothing of Moonflow: it owns the particles' memory and a stream.
 * On a GPU they come from the CUDA driver; on the CPU the memory is malloc's and there is no
 * stream. A failure ends the program. */
#ifndef ENGINE_H
#define ENGINE_H

#include <stddef.h>

typedef struct engine {
    void *stream; /* a CUstream, or NULL on the CPU */
    void *buffer; /* in the device's memory */
    void *screen; /* in the host's: the buffer as it was last drawn */
    size_t bytes;
    int device;
} engine;

/* Starts to copy `initial` to a new buffer on GPU number `gpu`, or on the CPU if that is -1. */
void engine_open(engine *self, int gpu, const void *initial, size_t bytes);

/* Stands for rendering: puts a copy from the buffer to the screen on the stream. */
void engine_draw(engine *self);

/* Waits for the stream. */
void engine_wait(engine *self);

void engine_close(engine *self);

#endif
