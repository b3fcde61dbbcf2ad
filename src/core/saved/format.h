/* The numbers of the saved graph format, which docs/saved-graphs.md describes. Every later release
 * must read what is written here, so no value may change, and none is one of the runtime's own. */
#ifndef MF_CORE_SAVED_FORMAT_H
#define MF_CORE_SAVED_FORMAT_H

enum {
    MF_SAVED_VERSION = 1,
    MF_SAVED_INTERFACE = 1 /* what the machine code assumes of the runtime; see interface.c */
};

enum {
    MF_SAVED_NAMED_TYPE = 0,
    MF_SAVED_VECTOR = 1,
    MF_SAVED_MATRIX = 2,
    MF_SAVED_STRUCT = 3
};

/* A kernel's flags. */
enum {
    MF_SAVED_OVERLAPS = 1,
    MF_SAVED_LOOPS = 2,
    MF_SAVED_SHRINKS = 4,
    MF_SAVED_KERNEL_FLAGS = 7
};

/* What data starts as. */
typedef enum mf_saved_contents {
    MF_SAVED_UNWRITTEN = 0,
    MF_SAVED_STORED = 1,
    MF_SAVED_ZEROS = 2,
    MF_SAVED_SCRATCH = 3 /* it has memory only during a launch */
} mf_saved_contents;

enum {
    MF_SAVED_KERNEL = 0,
    MF_SAVED_WHILE = 1,
    MF_SAVED_IF = 2,
    MF_SAVED_END = 3
};

/* A launch's flags. */
enum {
    MF_SAVED_PEER = 1,
    MF_SAVED_COOPERATIVE = 2,
    MF_SAVED_LAUNCH_FLAGS = 3
};

/* An access's flags. */
enum {
    MF_SAVED_READS = 1,
    MF_SAVED_WRITES = 2,
    MF_SAVED_NEEDS_VALUE = 4,
    MF_SAVED_HAS_VIEW = 8,
    MF_SAVED_ACCESS_FLAGS = 15
};

#endif
